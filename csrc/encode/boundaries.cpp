#include "encode/boundaries.h"

#include <array>
#include <string>

#include "unicode/classes.h"

namespace tokmill {
namespace {

using Chars = std::u32string_view;

constexpr size_t kLookBack = 24;
constexpr Chars kBlanks = U" \t\r\u00a0\u3000";
constexpr Chars kClosers = U"\"')]*_»’”」』）】》〉";
constexpr Chars kSpacedStops = U".!?…؟۔।॥";  // these end a sentence only before white space
constexpr Chars kWideStops = U"。！？｡．";
constexpr Chars kWidePauses = U"、，；：";
constexpr std::array<Chars, 9> kAbbreviations = {U"Mr.",  U"Mrs.", U"Ms.", U"Dr.", U"Prof.",
                                                 U"e.g.", U"i.e.", U"vs.", U"cf."};

bool is_in(Chars chars, char32_t code) { return chars.find(code) != Chars::npos; }
bool is_space(char32_t code) { return class_of(code) == kWhitespace; }

Chars without_trailing(Chars text, Chars unwanted) {
    return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

bool ends_in_abbreviation(Chars text) {
    return std::ranges::any_of(kAbbreviations, [&](Chars word) {
        if (!text.ends_with(word)) return false;
        const Chars before = text.substr(0, text.size() - word.size());
        return before.empty() || !is_letter(class_of(before.back()));
    });
}

bool ends_sentence(Chars text, char32_t next) {
    text = without_trailing(text, kClosers);
    if (text.empty()) return false;
    if (is_in(kWideStops, text.back())) {
        return !is_in(kClosers, next) && !is_in(kWideStops, next) && !is_in(U"!?", next);
    }
    return is_in(kSpacedStops, text.back()) && is_space(next) && !ends_in_abbreviation(text);
}

}  // namespace

Boundary boundary_at(const Text& text, size_t at) {
    const char32_t left = text.char_before(at).code, right = text.char_at(at).code;
    if (left == U'\u2029') return Boundary::kParagraph;
    const bool ends_word = is_space(right) && !is_space(left);
    const bool may_end_clause = class_of(left) == kSymbol && (left > 0x7F || is_in(kClosers, left));
    if (left != '\n' && !ends_word && !may_end_clause) return Boundary::kNone;

    std::array<char32_t, kLookBack> recent{};
    size_t first = kLookBack;
    for (; first > 0 && at > 0; at -= text.char_before(at).size) {
        recent[--first] = text.char_before(at).code;
    }
    const Chars before = Chars(recent.data(), kLookBack).substr(first);
    if (left == '\n') {
        const Chars line = without_trailing(before.substr(0, before.size() - 1), kBlanks);
        if (line.ends_with('\n')) return Boundary::kParagraph;
        return ends_sentence(line, '\n') ? Boundary::kSentence : Boundary::kWord;
    }
    if (ends_sentence(before, right)) return Boundary::kSentence;
    return ends_word || is_in(kWidePauses, left) ? Boundary::kWord : Boundary::kNone;
}

}  // namespace tokmill
