// Text to class masks, in which every byte of a character has that character's class.
#pragma once

#include "simd/kernel.h"

namespace tokmill {

// The blocks that cover a text and the position just past it.
constexpr size_t block_count(size_t size) { return size / kBlockSize + 1; }

// Fills block_count(size) masks, and after them as much of an empty one as is read by rules that
// look ahead. Returns whether there is any character of three bytes.
bool classify_chars(Bytes text, Script script, BlockMasks* masks);

}  // namespace tokmill
