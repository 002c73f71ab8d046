// Proves that two patterns split every text alike, however they are spelled.
#pragma once

#include "regex/tables.h"

namespace tokmill {

// False may also mean that the proof would take too long.
bool split_alike(const Alphabet& our_alphabet, const Tables& ours, const Alphabet& their_alphabet,
                 const Tables& theirs);

}  // namespace tokmill
