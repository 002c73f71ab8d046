// Treats a sequence of 64-bit masks as one long string of bits. Bit i stands for byte i, so "the
// byte before" is a left shift, and following a run to its end is an addition.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace tokmill {

// Sets the bit of each position whose predecessor is in the mask. One object follows one stream of
// masks.
class After {
public:
    uint64_t operator()(uint64_t mask) {
        const uint64_t shifted = mask << 1 | carry_;
        carry_ = mask >> 63;
        return shifted;
    }

private:
    uint64_t carry_ = 0;
};

// Sets the bit of each position that is `distance` bytes before a bit of the mask.
constexpr uint64_t before(uint64_t mask, uint64_t next_mask, unsigned distance = 1) {
    return mask >> distance | next_mask << (64 - distance);
}

// Follows runs of set bits from seeds. One object follows one stream of masks.
class RunFollower {
public:
    // Returns each run, from its first seed to its end.
    uint64_t fill(uint64_t seeds, uint64_t runs) { return (~add(seeds, runs) & runs) | seeds; }

    // The position just past each seeded run. A seed outside any run stays where it is.
    uint64_t past(uint64_t seeds, uint64_t runs) { return add(seeds, runs) & ~runs; }

private:
    uint64_t add(uint64_t a, uint64_t b) {
        const uint64_t partial = a + b, sum = partial + carry_;
        carry_ = static_cast<uint64_t>(partial < a) | static_cast<uint64_t>(sum < partial);
        return sum;
    }

    uint64_t carry_ = 0;
};

// Calls visit(position) for each set bit of a block's mask.
template <class Visit>
void for_each_bit(uint64_t mask, size_t block, Visit visit) {
    for (; mask != 0; mask &= mask - 1) {
        visit(block * 64 + static_cast<size_t>(std::countr_zero(mask)));
    }
}

// Random access to a borrowed string of bits.
class Bits {
public:
    explicit Bits(uint64_t* words) : words_(words) {}

    uint64_t& word(size_t block) const { return words_[block]; }
    bool test(size_t at) const { return (words_[at / 64] >> at % 64 & 1) != 0; }
    void set(size_t at) const { words_[at / 64] |= uint64_t{1} << at % 64; }
    void clear(size_t at) const { words_[at / 64] &= ~(uint64_t{1} << at % 64); }

    // The last set bit below `at`. There must be one.
    size_t previous(size_t at) const {
        size_t block = at / 64;
        uint64_t below = words_[block] & ((uint64_t{1} << at % 64) - 1);
        while (below == 0) below = words_[--block];
        return block * 64 + 63 - static_cast<size_t>(std::countl_zero(below));
    }

    // The first set bit above `at`. There must be one.
    size_t next(size_t at) const {
        size_t block = at / 64;
        uint64_t above = words_[block] & (~uint64_t{1} << at % 64);
        while (above == 0) above = words_[++block];
        return block * 64 + static_cast<size_t>(std::countr_zero(above));
    }

private:
    uint64_t* words_;
};

}  // namespace tokmill
