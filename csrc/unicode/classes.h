// The character classes that split patterns tell apart, by Unicode 16.0.
#pragma once

#include <array>
#include <cstdint>

namespace tokmill {

enum CharClass : uint8_t {
    kOther,       // controls, unassigned code points, and every byte that is not valid UTF-8
    kUpper,       // Lu, Lt
    kLower,       // Ll
    kCaseless,    // Lm, Lo
    kMark,        // M
    kNumber,      // N
    kWhitespace,  // White_Space
    kSymbol,      // P, S
    kClassCount,
};

constexpr bool is_letter(CharClass kind) { return kind >= kUpper && kind <= kCaseless; }

// Sets of characters that some patterns keep apart from the rest of their class.
enum Script : uint8_t {
    kNoScript = 0,
    kHan = 8,
    kKanaOrCommonHan = 16,  // U+3040 to U+30FF, and U+4E00 to U+9FA5
};

// A character's class, with the bits of its scripts above.
using CharTraits = uint8_t;
inline constexpr CharTraits kClassBits = 7;

// The first two planes, which hold nearly all real text, are looked up directly.
inline constexpr char32_t kDirectCodePoints = 0x20000;
extern const std::array<CharTraits, kDirectCodePoints> kDirectTraits;
CharTraits search_traits(char32_t code);

inline CharTraits traits_of(char32_t code) {
    return code < kDirectCodePoints ? kDirectTraits[code] : search_traits(code);
}

inline CharClass class_of(char32_t code) {
    return static_cast<CharClass>(traits_of(code) & kClassBits);
}
inline bool is_of_script(char32_t code, Script script) { return (traits_of(code) & script) != 0; }

}  // namespace tokmill
