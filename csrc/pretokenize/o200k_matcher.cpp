// The o200k pattern, alternative by alternative, for the stretches that masks do not settle.
#include "pretokenize/grammar.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

// Sets of classes, one bit for each.
constexpr unsigned kEitherCase = 1U << kCaseless | 1U << kMark;
constexpr unsigned kWordHead = 1U << kUpper | kEitherCase;
constexpr unsigned kWordTail = 1U << kLower | kEitherCase;
constexpr unsigned kPunctuation = 1U << kOther | 1U << kMark;
constexpr unsigned kDigits = 1U << kNumber;
constexpr unsigned kBlanks = 1U << kWhitespace;

// Past one character of these classes, or `at` if there is none.
size_t skip_one(Bytes text, size_t at, unsigned classes) {
    if (at == text.size()) return at;
    const Char next = decode_utf8(text, at);
    return (classes >> class_of(next.code) & 1) != 0 ? at + next.size : at;
}

size_t skip_all(Bytes text, size_t at, unsigned classes) {
    for (size_t next = skip_one(text, at, classes); next != at;
         next = skip_one(text, at, classes)) {
        at = next;
    }
    return at;
}

bool is_newline(uint8_t byte) { return byte == '\r' || byte == '\n'; }

// Past the word at `at`, or `at` if there is none.
size_t skip_word(Bytes text, size_t at) {
    const size_t head_end = skip_all(text, at, kWordHead);
    const size_t tail_end = skip_all(text, head_end, kWordTail);
    if (tail_end != head_end) return tail_end;
    // With no lower case to end on, the regex backs up to the last caseless character, if any.
    size_t end = head_end;
    while (end > at && class_of(decode_utf8_before(text, end).code) == kUpper) {
        end -= decode_utf8_before(text, end).size;
    }
    return end > at ? end : head_end;
}

}  // namespace

size_t o200k_piece_end(const Grammar& grammar, Bytes text, size_t at) {
    const size_t word = is_newline(text[at]) ? at : skip_one(text, at, 1U << kOther | kBlanks);
    if (const size_t end = skip_word(text, word); end != word) {
        return end + contraction_size(text, end, true);
    }

    size_t end = at;
    for (size_t digits = 0; digits < grammar.max_digits; ++digits) {
        end = skip_one(text, end, kDigits);
    }
    if (end != at) return end;

    const size_t punctuation = text[at] == ' ' ? at + 1 : at;
    end = skip_all(text, punctuation, kPunctuation);
    if (end != punctuation) {
        while (end < text.size() && (is_newline(text[end]) || text[end] == '/')) ++end;
        return end;
    }

    end = skip_all(text, at, kBlanks);
    for (size_t past_break = end; past_break > at; --past_break) {
        if (is_newline(text[past_break - 1])) return past_break;
    }
    const size_t last_blank = end - decode_utf8_before(text, end).size;
    return end == text.size() || last_blank == at ? end : last_blank;
}

}  // namespace tokmill
