// Pairs of neighbouring tokens: each one's count, and the cells where it has been.
#pragma once

#include "train/cells.h"

namespace tokmill {

// One pair's count and tokens, and where its positions are listed.
struct Pair {
    uint64_t count;
    TokenId left, right;
    uint32_t first_position;  // its positions run up to the next pair's first
};

// All the pairs, with their lists of positions end to end in one array.
class Pairs {
public:
    // This many positions can be read past the last.
    static constexpr size_t kReadAhead = 32;

    // The size includes kNoPair, whose record is written but never read.
    PairIndex size() const { return size_; }
    Pair& operator[](PairIndex pair) const { return pairs_.as<Pair>()[pair]; }
    uint32_t* positions() const { return positions_.as<uint32_t>(); }

    // Makes room for this many more. Records and positions may move.
    void reserve(size_t pairs, size_t positions) {
        const size_t used_positions = (*this)[size_].first_position;
        grow(pairs_, pair_bytes_, (size_ + pairs + 1) * sizeof(Pair));
        grow(positions_, position_bytes_,
             (used_positions + positions + kReadAhead) * sizeof(uint32_t));
    }

    // Adds a pair. The caller fills in its positions.
    PairIndex add(TokenId left, TokenId right, uint64_t count, uint32_t positions) {
        Pair& pair = (*this)[size_];
        pair = {count, left, right, pair.first_position};
        (*this)[size_ + 1].first_position = pair.first_position + positions;
        return size_++;
    }

private:
    static constexpr size_t kFirstBytes = 1 << 21;

    static void grow(Pages& memory, size_t& bytes, size_t needed) {
        if (needed <= bytes) return;
        const size_t larger = (2 * needed / kFirstBytes + 1) * kFirstBytes;
        memory.grow(larger);
        bytes = larger;
    }

    size_t pair_bytes_ = kFirstBytes, position_bytes_ = kFirstBytes;
    Pages pairs_{kFirstBytes}, positions_{kFirstBytes};
    PairIndex size_ = 1;
};

}  // namespace tokmill
