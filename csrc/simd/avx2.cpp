// The kernel for x86-64 CPUs from 2013 on.
#include <bit>

#include "simd/kernel.h"

#if defined(__x86_64__) || defined(_M_X64)

#include <immintrin.h>

#ifdef _MSC_VER
#include <intrin.h>
#define TOKMILL_TARGET
#else
#define TOKMILL_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#endif

namespace tokmill {
namespace avx2 {
namespace {

class Block {
public:
    TOKMILL_TARGET explicit Block(const uint8_t* bytes)
        : low_(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes))),
          high_(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes + 32))) {}

    TOKMILL_TARGET uint64_t equal(uint8_t byte) const {
        return to_mask(_mm256_cmpeq_epi8(low_, splat(byte)), _mm256_cmpeq_epi8(high_, splat(byte)));
    }

    TOKMILL_TARGET uint64_t between(uint8_t low, uint8_t high) const {
        // Comparisons are signed, so the range is moved to start at -128.
        const __m256i shift = splat(0x80 - low);
        const __m256i limit = splat(0x80 + high - low + 1);
        return to_mask(_mm256_cmpgt_epi8(limit, _mm256_add_epi8(low_, shift)),
                       _mm256_cmpgt_epi8(limit, _mm256_add_epi8(high_, shift)));
    }

private:
    TOKMILL_TARGET static __m256i splat(int byte) {
        return _mm256_set1_epi8(static_cast<char>(byte));
    }

    TOKMILL_TARGET static uint64_t to_mask(__m256i low, __m256i high) {
        return static_cast<uint32_t>(_mm256_movemask_epi8(low)) |
               uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(high))} << 32;
    }

    __m256i low_, high_;
};

#include "simd/algorithms.h"

constexpr Kernel kKernel = make_kernel("avx2");

bool is_supported() {
#ifdef _MSC_VER
    constexpr int kSavesState = 1 << 27, kAvx2AndBmi = 1 << 3 | 1 << 5 | 1 << 8;
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    return (basic[2] & kSavesState) != 0 && (_xgetbv(0) & 6) == 6 &&
           (extended[1] & kAvx2AndBmi) == kAvx2AndBmi;
#else
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
#endif
}

}  // namespace
}  // namespace avx2

const Kernel* avx2_kernel() { return avx2::is_supported() ? &avx2::kKernel : nullptr; }

}  // namespace tokmill

#else

const tokmill::Kernel* tokmill::avx2_kernel() { return nullptr; }

#endif
