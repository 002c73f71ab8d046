#include "unicode/tokenizers_chars.h"

#include <algorithm>
#include <iterator>
#include <span>

namespace tokmill::tokenizers {
namespace {

// A run of code points with one value. It ends at the next run's first code point.
struct Run {
    char32_t first;
    uint8_t value;
};

// A character, and the UTF-8 text that it maps to.
struct Mapping {
    char32_t code;
    const char* text;
};

#include "unicode/tokenizers_tables.inc"

uint8_t value_in(std::span<const Run> runs, char32_t code) {
    return std::prev(std::ranges::upper_bound(runs, code, {}, &Run::first))->value;
}

std::string_view text_in(std::span<const Mapping> mappings, char32_t code) {
    const auto found = std::ranges::lower_bound(mappings, code, {}, &Mapping::code);
    return found != mappings.end() && found->code == code ? found->text : "";
}

}  // namespace

bool is_control(char32_t code) { return value_in(kControls, code) != 0; }
bool is_nonspacing_mark(char32_t code) { return value_in(kNonspacingMarks, code) != 0; }
bool is_combining_mark(char32_t code) { return value_in(kCombiningMarks, code) != 0; }
bool is_punctuation(char32_t code) { return value_in(kPunctuation, code) != 0; }
bool is_word_char(char32_t code) { return value_in(kWordChars, code) != 0; }
uint8_t script_of(char32_t code) { return value_in(kScripts, code); }

std::string_view lower_case(char32_t code) { return text_in(kLowerCase, code); }
std::string_view compatibility_decomposition(char32_t code) {
    return text_in(kCompatibility, code);
}

Grapheme grapheme_class(char32_t code) { return static_cast<Grapheme>(value_in(kGraphemes, code)); }

}  // namespace tokmill::tokenizers
