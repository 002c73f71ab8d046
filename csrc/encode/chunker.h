// Cuts text into substrings that each encode, on their own, to at most so many tokens.
// Positions count characters, so a Text that holds UTF-8 bytes may be passed only if it is ASCII.
#pragma once

#include "encode/boundaries.h"
#include "encode/engine.h"

namespace tokmill {

// How large chunks may be, and how they are cut.
struct ChunkOptions {
    size_t max_tokens;
    size_t overlap = 0;
    size_t max_chunks = ~size_t{0};
    Boundary preferred = Boundary::kNone;
};

// Each range ends at the last boundary of the preferred kind that fits, or else of a lesser kind.
// With none, it ends at a token's edge, moved to a character's, and the next such place would not
// fit. Each after the first starts up to `overlap` tokens before the end of the last. Reads only a
// little further than it returns.
std::vector<Range> chunk_text(const Engine& engine, const Text& text, const AddedTokens& added,
                              const ChunkOptions& options, Interrupt& interrupt);

// Returns the start of the longest suffix that fits, found in the same way.
size_t start_of_last_chunk(const Engine& engine, const Text& text, const AddedTokens& added,
                           size_t max_tokens, Interrupt& interrupt);

}  // namespace tokmill
