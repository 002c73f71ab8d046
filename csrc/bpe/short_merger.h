// Merging short pieces, many at once.
//
// Each merge needs two lookups that usually miss the CPU's caches, and the next merge depends on
// them. So the pieces take turns, one merge each, and a piece's lookups arrive during the others'.
#pragma once

#include "bpe/whole_chars.h"

namespace tokmill {

class ShortMerger {
public:
    static constexpr size_t kMaxSize = 32;
    static constexpr size_t kLanes = 64;

    // `whole_chars` must have seen every merge that `pairs` holds.
    ShortMerger(const PairTable& pairs, const WholeChars& whole_chars)
        : pairs_(pairs), whole_chars_(whole_chars) {}

    // Takes at most kLanes pieces, of at most kMaxSize bytes.
    void merge(std::span<const Bytes> pieces);

    std::span<const Symbol> result(size_t piece) const {
        return {lanes_[piece].symbols, lanes_[piece].size};
    }

private:
    // Symbols stay where they started, counted from 1, between two that never merge. Each has a
    // candidate: what it makes with its right neighbour, above its position. The lowest is merged
    // next.
    struct Lane {
        Symbol symbols[kMaxSize + 2];
        int32_t candidates[kMaxSize + 2];
        uint64_t alive;  // a bit for each position that still has a symbol
        uint32_t size;
        int32_t best;
        int32_t left_at, right_at;  // whose candidates the two queries will give
        PairTable::Query left, right;
    };

    void merge_in_rounds(std::span<const Bytes> pieces);
    static void enclose(Lane& lane, size_t size);
    int32_t start_from_bytes(Lane& lane, Bytes piece) const;
    void lay_out_chars(Lane& lane, Bytes piece) const;
    int32_t start_from_chars(Lane& lane) const;
    static int32_t collect_candidates(Lane& lane);
    void advance(Lane& lane) const;
    static void pack(Lane& lane);

    const PairTable& pairs_;
    const WholeChars& whole_chars_;
    Lane lanes_[kLanes] = {};
};

}  // namespace tokmill
