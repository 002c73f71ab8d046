// Character properties as Hugging Face's tokenizers 0.23 has them. Its tables come from several
// Unicode versions, most older than that of classes.h. Each query takes a search, so hot loops keep
// tables of their own.
#pragma once

#include <cstdint>
#include <string_view>

namespace tokmill::tokenizers {

bool is_control(char32_t code);  // what BERT's cleaning deletes
bool is_nonspacing_mark(char32_t code);
bool is_combining_mark(char32_t code);
bool is_punctuation(char32_t code);  // ASCII's symbols too
bool is_word_char(char32_t code);    // \w

// The number of the character's script, with kana as Han. It is 0 for one that goes with any.
uint8_t script_of(char32_t code);

// Each is empty if there is no such change.
std::string_view lower_case(char32_t code);
std::string_view compatibility_decomposition(char32_t code);  // in full

// The classes of Unicode Standard Annex 29. Regional indicators are left among the others.
enum class Grapheme : uint8_t {
    kControl,  // CR and LF too
    kPrepend,
    kJoiner,
    kLinker,
    kConjunctExtend,
    kExtend,
    kSpacingMark,
    kLeadJamo,
    kVowelJamo,
    kTrailJamo,
    kOpenSyllable,
    kClosedSyllable,
    kPictograph,
    kConsonant,
    kOther,
};

Grapheme grapheme_class(char32_t code);

}  // namespace tokmill::tokenizers
