// Byte-pair merging: join the neighbours that make the lowest symbol, leftmost first, until none
// do.
#pragma once

#include "base/buffer.h"
#include "base/interrupt.h"
#include "bpe/short_merger.h"

namespace tokmill {

// Merges a piece of any length into symbols. It holds one thread's scratch space.
class Merger {
public:
    // `sizes` gives each symbol's length in bytes.
    Merger(const PairTable& pairs, const std::vector<uint32_t>& sizes,
           const WholeChars& whole_chars)
        : short_pieces(pairs, whole_chars), pairs_(pairs), sizes_(sizes) {}

    // The result lasts until the next call.
    std::span<const Symbol> merge(Bytes piece, Interrupt& interrupt);

    // Frees the extra memory that a huge piece needed.
    void trim();

    ShortMerger short_pieces;

private:
    void merge_window(Bytes window, Buffer<Symbol>& out, Interrupt& interrupt);
    void merge_long(Bytes piece, Interrupt& interrupt);

    const PairTable& pairs_;
    const std::vector<uint32_t>& sizes_;
    Buffer<Symbol> result_, window_result_, symbols_;
    Buffer<uint64_t> tournament_;
};

}  // namespace tokmill
