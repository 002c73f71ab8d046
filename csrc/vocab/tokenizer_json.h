// The fast path for a tokenizer.json, nearly all of which is its vocabulary and its merges.
#pragma once

#include "json/numbers.h"
#include "vocab/named_tokens.h"

namespace tokmill {

// The parts of a tokenizer.json that the fast path extracts.
struct TokenizerJson {
    NamedTokens names;
    std::vector<double> scores;  // a Unigram model's, by id
    std::string rest;            // the file, with null for the model's vocabulary and its merges
};

// Takes only a strictly valid file. Any other is for a full parser to judge.
std::optional<TokenizerJson> read_tokenizer_json(Bytes file,
                                                 Rounding rounding = Rounding::kAsTokenizers);

}  // namespace tokmill
