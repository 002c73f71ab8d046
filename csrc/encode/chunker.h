// Cuts text into substrings that each encode, on their own, to at most so many tokens.
#pragma once

#include "encode/engine.h"

namespace tokmill {

// Returns at most `max_chunks` ranges. Each ends at a token's edge, moved to a character's, and
// the next such place would not fit. Each after the first starts `overlap` tokens before the end
// of the last. Reads only a little further than it returns.
std::vector<Range> chunk_text(const Engine& engine, const Text& text, const AddedTokens& added,
                              size_t max_tokens, size_t overlap, size_t max_chunks,
                              Interrupt& interrupt);

}  // namespace tokmill
