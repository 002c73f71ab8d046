// Each family sets the bit of every byte that starts a piece. `starts` is zero to begin with.
#pragma once

#include "pretokenize/grammar.h"

namespace tokmill {

void set_gpt2_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts);
void set_cl100k_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts);
void set_o200k_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts);
void set_deepseek_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts);

// Whether a piece always ends between two characters, and neither side's pieces depend on the
// other. docs/how-it-works.md has the argument.
bool is_boundary(const Grammar& grammar, Neighbours neighbours);
bool is_deepseek_boundary(Neighbours neighbours);

// Where the o200k piece that starts at `at` ends, found one character at a time.
size_t o200k_piece_end(const Grammar& grammar, Bytes text, size_t at);

}  // namespace tokmill
