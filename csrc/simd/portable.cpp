// The kernel for any CPU: eight bytes at a time in ordinary registers.
#include <bit>

#include "simd/kernel.h"

namespace tokmill {
namespace portable {
namespace {

static_assert(std::endian::native == std::endian::little);

#define TOKMILL_TARGET

class Block {
public:
    explicit Block(const uint8_t* bytes) { std::memcpy(words_, bytes, sizeof words_); }

    uint64_t equal(uint8_t byte) const { return between(byte, byte); }

    // `low` and `high` must be on the same side of 0x80.
    uint64_t between(uint8_t low, uint8_t high) const {
        constexpr uint64_t kOnes = 0x0101010101010101, kTops = kOnes * 0x80;
        constexpr uint64_t kGatherTops = 0x0002040810204081;
        uint64_t mask = 0;
        for (size_t i = 0; i < 8; ++i) {
            // Seven-bit sums cannot carry into the next byte.
            const uint64_t sevens = words_[i] & ~kTops;
            const uint64_t from_low = sevens + kOnes * (0x80U - (low & 0x7FU));
            const uint64_t past_high = sevens + kOnes * (0x7FU - (high & 0x7FU));
            const uint64_t side = low < 0x80 ? ~words_[i] : words_[i];
            mask |= ((from_low & ~past_high & side & kTops) * kGatherTops >> 56) << (8 * i);
        }
        return mask;
    }

private:
    uint64_t words_[8];
};

#include "simd/plain_loops.h"

// This is included last, since it builds on all of the above.
#include "simd/algorithms.h"

constexpr Kernel kKernel = make_kernel("portable");

}  // namespace
}  // namespace portable

const Kernel* portable_kernel() { return &portable::kKernel; }

}  // namespace tokmill
