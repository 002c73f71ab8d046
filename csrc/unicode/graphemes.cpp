#include "unicode/graphemes.h"

#include "unicode/utf8.h"

namespace tokmill {

using enum Grapheme;

bool continues_syllable(Grapheme left, Grapheme right) {
    if (left == kLeadJamo) {
        return right >= kLeadJamo && right <= kClosedSyllable && right != kTrailJamo;
    }
    if (left == kVowelJamo || left == kOpenSyllable)
        return right == kVowelJamo || right == kTrailJamo;
    return (left == kTrailJamo || left == kClosedSyllable) && right == kTrailJamo;
}

size_t grapheme_end(Bytes text, size_t begin) {
    if (to_chars(text.subspan(begin)).starts_with("\r\n")) return begin + 2;
    const Char first = decode_utf8(text, begin);
    Grapheme left = tokenizers::grapheme_class(first.code);
    size_t at = begin + first.size;
    if (left == kControl) return at;

    bool in_emoji = left == kPictograph, in_conjunct = left == kConsonant, is_linked = false;
    while (at < text.size()) {
        const Char next = decode_utf8(text, at);
        const Grapheme right = tokenizers::grapheme_class(next.code);
        const bool joins = is_attached(right) || (left == kPrepend && right != kControl) ||
                           continues_syllable(left, right) ||
                           (in_emoji && left == kJoiner && right == kPictograph) ||
                           (is_linked && right == kConsonant);
        if (!joins) break;
        const bool extends_conjunct = right >= kJoiner && right <= kConjunctExtend;
        const bool extends_emoji = left != kJoiner && right >= kJoiner && right <= kExtend;
        in_emoji = right == kPictograph || (in_emoji && extends_emoji);
        is_linked = in_conjunct && extends_conjunct && (is_linked || right == kLinker);
        in_conjunct = right == kConsonant || (in_conjunct && extends_conjunct);
        left = right;
        at += next.size;
    }
    return at;
}

}  // namespace tokmill
