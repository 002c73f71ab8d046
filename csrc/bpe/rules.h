// How a vocabulary's tokens are made from a piece.
#pragma once

#include <memory>
#include <vector>

#include "model/model.h"
#include "vocab/merge_list.h"

namespace tokmill {

// The settings of a BPE model, apart from its tokens.
struct MergeRules {
    // The merges, in order of priority. Without a list, any two neighbours that make a token merge.
    std::shared_ptr<const MergeList> list;
    // Without a list, each token's priority, by id. Lower ones go first, and the leftmost among
    // equals. If this is empty, the priority is the id.
    std::vector<uint32_t> priorities;
    // Whether a piece that is a token becomes that token even if merging cannot reach it.
    bool whole_pieces = true;
    // Whether merging starts from characters, and not from bytes.
    bool over_chars = false;
    Fallback fallback;
};

}  // namespace tokmill
