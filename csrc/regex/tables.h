// A matcher's two passes as automata, and the safe cuts that follow from them.
#pragma once

#include "regex/automaton.h"
#include "regex/matcher.h"
#include "stage/stage.h"

namespace tokmill {

struct Tables {
    // Returns nothing if they would be too large, as for `.{20}a`, whose first pass must remember
    // twenty characters.
    static std::optional<Tables> build(const Matcher& matcher);

    Cut judge_cut(Alphabet::Class left, Alphabet::Class right) const {
        return cuts[left * classes + right];
    }

    size_t classes = 0;
    Automaton backward;  // reads CharCodes
    Automaton forward;   // reads backward's states, and its entries hold the labels
    std::vector<Cut> cuts;
};

}  // namespace tokmill
