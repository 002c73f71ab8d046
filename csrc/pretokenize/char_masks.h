// Text to class masks, in which every byte of a character has that character's class.
#pragma once

#include "simd/kernel.h"

namespace tokmill {

// The blocks that cover a text and the position just past it.
constexpr size_t block_count(size_t size) { return size / kBlockSize + 1; }

// Fills block_count(size) masks, and an empty one after them for rules that look ahead.
void classify_chars(Bytes text, Script script, BlockMasks* masks);

}  // namespace tokmill
