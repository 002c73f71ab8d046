// Merging short pieces, many at once.
//
// Each merge needs two lookups that usually miss the CPU's caches, and the next merge depends on
// them. So the pieces take turns, one merge each, and a piece's lookups arrive during the others'.
#pragma once

#include "bpe/whole_chars.h"

namespace tokmill {

// Merges a batch of short pieces, interleaved. It holds one thread's scratch space.
class ShortMerger {
public:
    static constexpr size_t kMaxSize = 32;
    static constexpr size_t kMaxPieces = 64;

    // `whole_chars` must have seen every merge that `pairs` holds.
    ShortMerger(const PairTable& pairs, const WholeChars& whole_chars)
        : pairs_(pairs), whole_chars_(whole_chars) {}

    // Takes at most kMaxPieces pieces, of at most kMaxSize bytes.
    void merge(std::span<const Bytes> pieces);

    std::span<const Symbol> result(size_t piece) const {
        return {states_[piece].symbols, states_[piece].size};
    }

private:
    // One piece during merging. Symbols stay at their starting positions, counted from 1, between
    // two sentinels that never merge. Each has a candidate, with the symbol that it makes with its
    // right neighbour in the high bits and its position in the low bits. The lowest candidate is
    // merged next.
    struct PieceState {
        Symbol symbols[kMaxSize + 2];
        int32_t candidates[kMaxSize + 2];
        uint64_t alive;  // a bit for each position that still has a symbol
        uint32_t size;
        int32_t best;
        int32_t left_at, right_at;  // whose candidates the two lookups will give
        PairTable::Lookup left, right;
    };

    void merge_in_rounds(std::span<const Bytes> pieces);
    static void enclose(PieceState& state, size_t size);
    int32_t start_from_bytes(PieceState& state, Bytes piece) const;
    void lay_out_chars(PieceState& state, Bytes piece) const;
    int32_t start_from_chars(PieceState& state) const;
    static int32_t collect_candidates(PieceState& state);
    void advance(PieceState& state) const;
    static void pack(PieceState& state);

    const PairTable& pairs_;
    const WholeChars& whole_chars_;
    PieceState states_[kMaxPieces] = {};
};

}  // namespace tokmill
