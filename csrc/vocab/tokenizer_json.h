// The fast path for a tokenizer.json, nearly all of which is its vocabulary and its merges.
#pragma once

#include "vocab/named_bpe.h"

namespace tokmill {

struct TokenizerJson {
    NamedBpe bpe;
    std::string rest;  // the file, with null for the model's vocabulary and for its merges
};

// Takes only a strictly valid file of a BPE model. Any other is for a full parser to judge.
std::optional<TokenizerJson> read_tokenizer_json(Bytes file);

}  // namespace tokmill
