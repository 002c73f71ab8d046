// The character classes that split patterns tell apart, by Unicode 16.0.
#pragma once

#include <array>
#include <cstdint>

namespace tokmill {

enum CharClass : uint8_t {
    kOther,       // also every byte that is not valid UTF-8
    kUpper,       // Lu, Lt
    kLower,       // Ll
    kCaseless,    // Lm, Lo
    kMark,        // M
    kNumber,      // N
    kWhitespace,  // White_Space
    kClassCount,
};

constexpr bool is_letter(CharClass kind) { return kind >= kUpper && kind <= kCaseless; }

// The first two planes, which hold nearly all real text, are looked up directly.
inline constexpr char32_t kDirectCodePoints = 0x20000;
extern const std::array<CharClass, kDirectCodePoints> kDirectClasses;
CharClass search_class(char32_t code);

inline CharClass class_of(char32_t code) {
    return code < kDirectCodePoints ? kDirectClasses[code] : search_class(code);
}

}  // namespace tokmill
