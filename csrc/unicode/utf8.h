// UTF-8 that never reads past the end it is given.
#pragma once

#include <string>

#include "base/types.h"

namespace tokmill {

inline constexpr char32_t kReplacementChar = 0xFFFD;
inline constexpr char32_t kInvalidChar = 0x110000;

// One decoded character.
struct Char {
    char32_t code;  // kInvalidChar for a byte that starts no valid sequence
    uint32_t size;  // in the units that it was read from
};

constexpr bool is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }
constexpr bool is_surrogate(char32_t code) { return (code & ~0x7FFU) == 0xD800; }
constexpr bool is_high_surrogate(char32_t code) { return (code & ~0x3FFU) == 0xD800; }
constexpr bool is_low_surrogate(char32_t code) { return (code & ~0x3FFU) == 0xDC00; }

constexpr char32_t join_surrogates(char32_t high, char32_t low) {
    return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
}

// The character that starts at `at`, which must be inside `text`.
inline Char decode_utf8(Bytes text, size_t at) {
    const char32_t lead = text[at];
    if (lead < 0x80) return {lead, 1};
    const auto continues = [&](size_t i) {
        return at + i < text.size() && is_continuation(text[at + i]);
    };
    const auto bits = [&](size_t i) { return char32_t{text[at + i]} & 0x3F; };
    if (lead < 0xE0) {
        if (lead >= 0xC2 && continues(1)) return {(lead & 0x1F) << 6 | bits(1), 2};
    } else if (lead < 0xF0) {
        if (continues(1) && continues(2)) {
            const char32_t code = (lead & 0x0F) << 12 | bits(1) << 6 | bits(2);
            if (code >= 0x800 && !is_surrogate(code)) return {code, 3};
        }
    } else if (lead <= 0xF4 && continues(1) && continues(2) && continues(3)) {
        const char32_t code = (lead & 0x07) << 18 | bits(1) << 12 | bits(2) << 6 | bits(3);
        if (code >= 0x10000 && code < kInvalidChar) return {code, 4};
    }
    return {kInvalidChar, 1};
}

// The code point of a three-byte character. The caller has checked that one is there.
constexpr char32_t decode_three_bytes(const uint8_t* bytes) {
    return (bytes[0] & 0x0FU) << 12 | (bytes[1] & 0x3FU) << 6 | (bytes[2] & 0x3FU);
}

// The character that ends just before `end`, which must be above zero.
inline Char decode_utf8_before(Bytes text, size_t end) {
    size_t start = end - 1;
    while (start > 0 && end - start < 4 && is_continuation(text[start])) --start;
    const Char found = decode_utf8(text, start);
    return start + found.size == end ? found : Char{kInvalidChar, 1};
}

constexpr uint32_t utf8_size(char32_t code) {
    return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
}

// Writes one character and returns its end.
inline uint8_t* encode_utf8(char32_t code, uint8_t* out) {
    const auto put = [&](char32_t byte) { *out++ = static_cast<uint8_t>(byte); };
    if (code < 0x80) {
        put(code);
        return out;
    }
    if (code < 0x800) {
        put(0xC0 | code >> 6);
    } else if (code < 0x10000) {
        put(0xE0 | code >> 12);
        put(0x80 | (code >> 6 & 0x3F));
    } else {
        put(0xF0 | code >> 18);
        put(0x80 | (code >> 12 & 0x3F));
        put(0x80 | (code >> 6 & 0x3F));
    }
    put(0x80 | (code & 0x3F));
    return out;
}

inline std::string to_utf8(char32_t code) {
    uint8_t bytes[4];
    return {bytes, encode_utf8(code, bytes)};
}

// The length of the longest prefix that is valid UTF-8.
size_t valid_utf8_prefix(Bytes text);

}  // namespace tokmill
