// Proves that two patterns split every text alike, however they are written.
#pragma once

#include "regex/tables.h"

namespace tokmill {

// Returns true if that is proved. False may also mean that the proof would take too long.
bool split_alike(const Alphabet& alphabet_a, const Tables& a, const Alphabet& alphabet_b,
                 const Tables& b);

}  // namespace tokmill
