// A pattern as a graph in which no choice is ever a guess.
//
// A node is *live* at a place in a text if a match can be completed from it there. Every choice is
// "if this node is live, go here, and else there". That covers alternatives (the node tested is the
// first of them), look-ahead (it is the start of the look-ahead's own graph), and atomic groups (it
// is the first alternative in a copy of the group that accepts at the group's end).
#pragma once

#include "regex/regex.h"

namespace tokmill {

// The graph of a compiled pattern.
struct Program {
    using Index = uint32_t;
    static constexpr Index kFail = 0, kAccept = 1;

    struct Node {
        enum Kind : uint8_t {
            kEnd,     // kFail or kAccept
            kChar,    // takes a character of `set`, and goes on to `yes`
            kBehind,  // accepts if the character before is of `set`
            kBranch,  // goes to `yes` if `test` is live, and else to `no`
        };

        Kind kind = kEnd;
        uint32_t set = 0;
        Index test = kFail, yes = kFail, no = kFail;
    };

    // With `skips_empty`, an empty match gives way to the next best. Throws PatternTooLarge.
    Program(const Regex& regex, bool skips_empty);

    std::vector<Node> nodes;  // a branch comes after all three that it names
    std::vector<CharSet> sets;
    Index start = kFail;
};

}  // namespace tokmill
