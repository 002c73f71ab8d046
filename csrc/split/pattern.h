// How an encoding turns text into pieces.
#pragma once

#include <functional>
#include <vector>

#include "split/grammar.h"

namespace tokmill {

struct Range {
    size_t begin, end;
};

// Lists a text's pieces in order, for a pattern that has no grammar. Text between them is dropped.
using ForeignSplit = std::function<void(Bytes text, std::vector<Range>& pieces)>;

struct Pattern {
    Grammar grammar;
    ForeignSplit foreign;  // replaces the grammar if set
    bool nfc = false;
    bool prefix_space = false;  // text between special tokens starts with a space, added if need be
};

}  // namespace tokmill
