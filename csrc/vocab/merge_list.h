// The merges of a vocabulary that lists them, in order of priority.
#pragma once

#include <vector>

#include "base/types.h"

namespace tokmill {

struct Merge {
    TokenId left, right, merged;
};

struct MergeList {
    std::vector<Merge> merges;
};

}  // namespace tokmill
