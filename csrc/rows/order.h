// Which window is sample k. Everything here is integer arithmetic on the seed and k, so it gives
// the same on every platform, and users' saved loader states rely on it never changing.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "base/hash.h"

namespace tokmill {

// The index-th number of the stream that `key` names.
constexpr uint64_t draw(uint64_t key, uint64_t index) {
    return scramble(key + (index + 1) * kGoldenRatio);
}

// Uniform below `limit`, but for a bias of limit / 2^64.
inline uint64_t draw_below(uint64_t key, uint64_t index, uint64_t limit) {
    return multiply_wide(draw(key, index), limit).high;
}

// Item `index` of a permutation of 0 to size - 1. A Feistel network permutes a power of four, and
// is applied again until it lands in range: under four times on average.
constexpr uint64_t permute(uint64_t key, uint64_t index, uint64_t size) {
    constexpr uint64_t kRounds = 8;
    const unsigned half_bits = (static_cast<unsigned>(std::bit_width(size - 1)) + 1) / 2;
    const uint64_t half_mask = (uint64_t{1} << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits, right = index & half_mask;
        for (uint64_t round = 0; round < kRounds; ++round) {
            left = std::exchange(right, left ^ (draw(key, right * kRounds + round) & half_mask));
        }
        index = left << half_bits | right;
    } while (index >= size);
    return index;
}

struct Turn {
    size_t set;
    uint64_t index;  // how many samples that set has given before
};

// Deals samples to sets. Each takes its share, in 2^-64ths, of those that earlier ones left,
// evenly spaced. The last set takes the rest, and has no entry in `shares`.
inline Turn deal(std::span<const uint64_t> shares, uint64_t sample) {
    for (size_t set = 0; set < shares.size(); ++set) {
        const uint64_t taken = multiply_wide(sample, shares[set]).high;
        if (multiply_wide(sample + 1, shares[set]).high > taken) return {set, taken};
        sample -= taken;
    }
    return {shares.size(), sample};
}

}  // namespace tokmill
