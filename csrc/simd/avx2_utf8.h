// Python's two-byte strings to UTF-8, 16 characters at a time. It is a part of avx2.cpp.

// Four characters lie in four bytes each. For two bits of each, which say whether it has a second
// byte and a third, this gives the places of the bytes to keep.
alignas(64) constexpr auto kBytesToKeep = [] {
    std::array<std::array<uint8_t, 16>, 256> places{};
    for (unsigned sizes = 0; sizes < places.size(); ++sizes) {
        size_t kept = 0;
        for (unsigned each = 0; each < 4; ++each) {
            const int size = 1 + std::popcount(sizes >> 2 * each & 3);
            for (int byte = 0; byte < size; ++byte) {
                places[sizes][kept++] = static_cast<uint8_t>(4 * each + byte);
            }
        }
    }
    return places;
}();

TOKMILL_TARGET __m256i splat16(uint16_t value) {
    return _mm256_set1_epi16(static_cast<int16_t>(value));
}

TOKMILL_TARGET __m256i keep_bits(__m256i values, uint16_t bits) {
    return _mm256_and_si256(values, splat16(bits));
}

TOKMILL_TARGET uint8_t* write_four_chars(__m128i chars, uint32_t sizes, uint8_t* out) {
    const auto* places = reinterpret_cast<const __m128i*>(kBytesToKeep[sizes & 0xFF].data());
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out),
                     _mm_shuffle_epi8(chars, _mm_load_si128(places)));
    return out + 4 + std::popcount(sizes & 0xFF);
}

// Writes 16 characters as UTF-8. None may be a surrogate.
TOKMILL_TARGET uint8_t* write_chars(__m256i codes, uint8_t* out) {
    const __m256i zero = _mm256_setzero_si256();
    const __m256i fits_one = _mm256_cmpeq_epi16(keep_bits(codes, 0xFF80), zero);
    const __m256i fits_two = _mm256_cmpeq_epi16(keep_bits(codes, 0xF800), zero);

    // The first two bytes, for each size.
    const __m256i last = _mm256_or_si256(keep_bits(codes, 0x3F), splat16(0x80));
    const __m256i lead_of_two = _mm256_or_si256(_mm256_srli_epi16(codes, 6), splat16(0xC0));
    const __m256i as_two = _mm256_or_si256(lead_of_two, _mm256_slli_epi16(last, 8));
    const __m256i lead_of_three = _mm256_or_si256(_mm256_srli_epi16(codes, 12), splat16(0x80E0));
    const __m256i as_three =
        _mm256_or_si256(lead_of_three, keep_bits(_mm256_slli_epi16(codes, 2), 0x3F00));
    const __m256i starts =
        _mm256_blendv_epi8(_mm256_blendv_epi8(as_three, as_two, fits_two), codes, fits_one);

    const __m256i fits = _mm256_or_si256(keep_bits(fits_one, 0x00FF), keep_bits(fits_two, 0xFF00));
    const auto sizes = ~static_cast<uint32_t>(_mm256_movemask_epi8(fits));
    const __m256i low = _mm256_unpacklo_epi16(starts, last),
                  high = _mm256_unpackhi_epi16(starts, last);
    out = write_four_chars(_mm256_castsi256_si128(low), sizes, out);
    out = write_four_chars(_mm256_castsi256_si128(high), sizes >> 8, out);
    out = write_four_chars(_mm256_extracti128_si256(low, 1), sizes >> 16, out);
    return write_four_chars(_mm256_extracti128_si256(high, 1), sizes >> 24, out);
}

TOKMILL_TARGET __m256i surrogates_in(__m256i codes) {
    return _mm256_cmpeq_epi16(keep_bits(codes, 0xF800), splat16(0xD800));
}

// The plain code takes the last few characters, and all from a surrogate on.
TOKMILL_TARGET void append_utf8(const Text& text, Buffer<uint8_t>& out) {
    if (text.form() != Text::kUcs2) return text.append_utf8(out);
    constexpr size_t kStep = 32;
    const uint8_t* const units = text.data();
    const size_t length = text.length();
    uint8_t* end = out.room(text.max_utf8_size() + sizeof(__m128i));
    size_t at = 0;
    for (; at + kStep <= length; at += kStep) {
        const __m256i first = load_vector(units + 2 * at),
                      second = load_vector(units + 2 * at + 32);
        if (_mm256_testz_si256(_mm256_or_si256(first, second), splat16(0xFF80)) != 0) {
            const __m256i ascii =
                _mm256_permute4x64_epi64(_mm256_packus_epi16(first, second), 0b11011000);
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(end), ascii);
            end += kStep;
            continue;
        }
        if (_mm256_movemask_epi8(_mm256_or_si256(surrogates_in(first), surrogates_in(second))) != 0)
            break;
        end = write_chars(second, write_chars(first, end));
    }
    out.set_end(end);
    text.slice(at, length).append_utf8(out);
}
