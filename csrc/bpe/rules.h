// How a vocabulary's tokens are made from a piece.
#pragma once

#include <memory>
#include <vector>

#include "model/model.h"
#include "vocab/merge_list.h"

namespace tokmill {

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
