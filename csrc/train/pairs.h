// Pairs of neighbouring tokens: each one's count, and the cells where it has been.
#pragma once

#include "train/cells.h"

namespace tokmill {

struct Pair {
    uint64_t count;
    TokenId left, right;
    uint32_t first_place;  // its places run up to the next pair's first
};

class Pairs {
public:
    // This many places can be read past the last.
    static constexpr size_t kReadAhead = 32;

    // Counting kNoPair, whose record is there to be written and never read.
    PairIndex size() const { return size_; }
    Pair& operator[](PairIndex pair) const { return pairs_.as<Pair>()[pair]; }
    uint32_t* places() const { return places_.as<uint32_t>(); }

    // Makes room for this many more. Records and places may move.
    void reserve(size_t pairs, size_t places) {
        const size_t used_places = (*this)[size_].first_place;
        grow(pairs_, pair_bytes_, (size_ + pairs + 1) * sizeof(Pair));
        grow(places_, place_bytes_, (used_places + places + kReadAhead) * sizeof(uint32_t));
    }

    // The caller fills in its places.
    PairIndex add(TokenId left, TokenId right, uint64_t count, uint32_t places) {
        Pair& pair = (*this)[size_];
        pair = {count, left, right, pair.first_place};
        (*this)[size_ + 1].first_place = pair.first_place + places;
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

    size_t pair_bytes_ = kFirstBytes, place_bytes_ = kFirstBytes;
    Pages pairs_{kFirstBytes}, places_{kFirstBytes};
    PairIndex size_ = 1;
};

}  // namespace tokmill
