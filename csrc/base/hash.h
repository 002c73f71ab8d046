// Hashing. Tables that users' text fills are seeded at random, so that no text can be made to
// collide in them. No result depends on a seed.
#pragma once

#include <array>
#include <cstdint>
#include <random>

#ifdef _MSC_VER
#include <intrin.h>
#endif

namespace tokmill {

// The 128-bit product of two 64-bit numbers.
struct Product {
    uint64_t low;
    uint64_t high;
};

inline Product multiply_wide(uint64_t a, uint64_t b) {
#ifdef _MSC_VER
    return {a * b, __umulh(a, b)};
#else
    const __uint128_t product = static_cast<__uint128_t>(a) * b;
    return {static_cast<uint64_t>(product), static_cast<uint64_t>(product >> 64)};
#endif
}

inline uint64_t fold_multiply(uint64_t a, uint64_t b) {
    const Product product = multiply_wide(a, b);
    return product.low ^ product.high;
}

// The finaliser of SplitMix64: a bijection that spreads every input bit over the output.
constexpr uint64_t scramble(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
}

inline constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

using HashSeed = std::array<uint64_t, 2>;

inline const HashSeed kProcessSeed = [] {
    std::random_device device;
    std::uniform_int_distribution<uint64_t> any;
    return HashSeed{any(device), any(device)};
}();

}  // namespace tokmill
