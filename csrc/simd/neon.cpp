// The kernel for 64-bit Arm, where NEON is always present.
#include <bit>

#include "simd/kernel.h"

#if defined(__aarch64__)

#include <arm_neon.h>

namespace tokmill {
namespace neon {
namespace {

#define TOKMILL_TARGET

class Block {
public:
    // The load de-interleaves the bytes into four vectors, which suits to_mask.
    explicit Block(const uint8_t* bytes) : lanes_(vld4q_u8(bytes)) {}

    uint64_t equal(uint8_t byte) const {
        return to_mask([&](uint8x16_t lane) { return vceqq_u8(lane, vdupq_n_u8(byte)); });
    }

    uint64_t between(uint8_t low, uint8_t high) const {
        const uint8x16_t width = vdupq_n_u8(static_cast<uint8_t>(high - low));
        return to_mask(
            [&](uint8x16_t lane) { return vcleq_u8(vsubq_u8(lane, vdupq_n_u8(low)), width); });
    }

private:
    // Shifts four neighbours' results into one nibble, then narrows the nibbles into a word.
    template <class Test>
    uint64_t to_mask(Test test) const {
        const uint8x16_t low = vsriq_n_u8(test(lanes_.val[1]), test(lanes_.val[0]), 1);
        const uint8x16_t high = vsriq_n_u8(test(lanes_.val[3]), test(lanes_.val[2]), 1);
        const uint8x16_t nibbles = vsriq_n_u8(high, low, 2);
        const uint8x16_t doubled = vsriq_n_u8(nibbles, nibbles, 4);
        return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(doubled), 4)), 0);
    }

    uint8x16x4_t lanes_;
};

#include "simd/plain_loops.h"

// This is included last, since it builds on all of the above.
#include "simd/algorithms.h"

constexpr Kernel kKernel = make_kernel("neon");

}  // namespace
}  // namespace neon

const Kernel* neon_kernel() { return &neon::kKernel; }

}  // namespace tokmill

#else

const tokmill::Kernel* tokmill::neon_kernel() { return nullptr; }

#endif
