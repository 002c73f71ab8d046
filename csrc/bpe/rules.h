// How a vocabulary's tokens are made from a piece.
#pragma once

#include <memory>
#include <vector>

#include "vocab/merge_list.h"

namespace tokmill {

// What becomes of a character, or a byte, that has no token.
struct Fallback {
    std::vector<TokenId> byte_ids;  // none, or 256 with kNoToken for those that are missing
    TokenId unknown = kNoToken;     // for what the bytes cannot spell
    bool fuses_unknown = false;     // one id stands for a whole run
};

struct MergeRules {
    // In order of priority. Without a list, any two neighbours that make a token merge.
    std::shared_ptr<const MergeList> list;
    // Then lower ones go first, and the leftmost among equals. By id; if empty, the id itself.
    std::vector<uint32_t> priorities;
    // Whether a piece that is a token becomes that token even if merging cannot reach it.
    bool whole_pieces = true;
    // Whether merging starts from characters, and not from bytes.
    bool over_chars = false;
    Fallback fallback;
};

}  // namespace tokmill
