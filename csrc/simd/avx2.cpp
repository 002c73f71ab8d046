// The kernel for x86-64 CPUs from 2013 on.
#include <bit>

#include "simd/kernel.h"

#if defined(__x86_64__) || defined(_M_X64)

#include <immintrin.h>

#ifdef _MSC_VER
#include <intrin.h>
#define TOKMILL_TARGET
#else
#define TOKMILL_TARGET __attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt")))
#endif

namespace tokmill {
namespace avx2 {
namespace {

TOKMILL_TARGET __m256i load_vector(const void* source) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(source));
}

class Block {
public:
    TOKMILL_TARGET explicit Block(const uint8_t* bytes)
        : low_(load_vector(bytes)), high_(load_vector(bytes + 32)) {}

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

class Uint32x8 {
public:
    TOKMILL_TARGET explicit Uint32x8(uint32_t each)
        : items_(_mm256_set1_epi32(static_cast<int>(each))) {}
    TOKMILL_TARGET explicit Uint32x8(const uint32_t* items) : items_(load_vector(items)) {}
    TOKMILL_TARGET Uint32x8 operator+(Uint32x8 other) const {
        other.items_ = _mm256_add_epi32(items_, other.items_);
        return other;
    }
    TOKMILL_TARGET void store(uint32_t* out) const {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), items_);
    }

private:
    __m256i items_;
};

#include "simd/avx2_utf8.h"

// Writes the keys of the pieces kIndex and kIndex + 4 of a group, and returns them weighted.
// A shape is a piece's size, then the key's last byte.
template <int kIndex>
TOKMILL_TARGET __m256i make_two_keys(const uint8_t* text, const uint32_t* begins, __m256i shapes,
                                     __m256i weights, PieceKey* keys) {
    constexpr int64_t kSizes = 0x0404040404040404 * kIndex, kLast = int64_t{1} << 56;
    const __m256i spread = _mm256_setr_epi64x(kSizes, kSizes + kLast, kSizes, kSizes + kLast);
    const __m256i places = _mm256_setr_epi64x(0x0706050403020100, 0x7F0E0D0C0B0A0908,
                                              0x0706050403020100, 0x7F0E0D0C0B0A0908);
    const __m256i last_bytes = _mm256_setr_epi64x(0, -kLast, 0, -kLast);

    const __m256i bytes =
        _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(text + begins[kIndex + 4]),
                            reinterpret_cast<const __m128i*>(text + begins[kIndex]));
    const __m256i shape = _mm256_shuffle_epi8(shapes, spread);
    const __m256i both = _mm256_or_si256(_mm256_and_si256(bytes, _mm256_cmpgt_epi8(shape, places)),
                                         _mm256_and_si256(shape, last_bytes));
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(keys + kIndex + 4),
                         reinterpret_cast<__m128i*>(keys + kIndex), both);
    return _mm256_madd_epi16(both, weights);
}

TOKMILL_TARGET void make_keys(const PieceList& list, const QuickHash& hash, unsigned shift,
                              PieceKey* keys, uint32_t* offsets) {
    const PieceList pieces = list;  // so that it stays in registers
    const __m256i weights = _mm256_broadcastsi128_si256(
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(hash.weights.data())));
    const __m256i spread = _mm256_set1_epi32(static_cast<int>(QuickHash::kSpread));
    const __m256i shifts = _mm256_set1_epi32(static_cast<int>(shift));
    const __m256i long_shape = _mm256_set1_epi32(kLongPieceKey.high >> 48);
    for (size_t i = 0; i < pieces.count; i += kKeysAtOnce) {
        const uint32_t* begins = pieces.begins + i;
        const __m256i sizes = _mm256_sub_epi32(load_vector(pieces.ends + i), load_vector(begins));
        const __m256i is_long = _mm256_cmpgt_epi32(sizes, _mm256_set1_epi32(kMaxShortPiece));
        const __m256i short_shapes = _mm256_or_si256(sizes, _mm256_slli_epi32(sizes, 12));
        const __m256i shapes = _mm256_blendv_epi8(short_shapes, long_shape, is_long);
        const __m256i first = make_two_keys<0>(pieces.text, begins, shapes, weights, keys + i);
        const __m256i second = make_two_keys<1>(pieces.text, begins, shapes, weights, keys + i);
        const __m256i third = make_two_keys<2>(pieces.text, begins, shapes, weights, keys + i);
        const __m256i fourth = make_two_keys<3>(pieces.text, begins, shapes, weights, keys + i);
        const __m256i sums =
            _mm256_hadd_epi32(_mm256_hadd_epi32(first, second), _mm256_hadd_epi32(third, fourth));
        const __m256i lines = _mm256_srlv_epi32(_mm256_mullo_epi32(sums, spread), shifts);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(offsets + i), _mm256_slli_epi32(lines, 6));
    }
}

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
