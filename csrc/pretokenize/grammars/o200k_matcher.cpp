// The o200k pattern, alternative by alternative, for the text that masks cannot split.
#include "pretokenize/grammars/families.h"
#include "pretokenize/grammars/rules.h"

namespace tokmill {
namespace {

// Sets of classes, one bit for each.
constexpr unsigned kEitherCase = 1U << kCaseless | 1U << kMark;
constexpr unsigned kWordHead = 1U << kUpper | kEitherCase;
constexpr unsigned kWordTail = 1U << kLower | kEitherCase;
constexpr unsigned kSigns = 1U << kOther | 1U << kSymbol;
constexpr unsigned kPunctuation = kSigns | 1U << kMark;
constexpr unsigned kDigits = 1U << kNumber;
constexpr unsigned kBlanks = 1U << kWhitespace;
constexpr unsigned kHanApart = 1U << kClassCount;

bool is_newline(uint8_t byte) { return byte == '\r' || byte == '\n'; }

// Matches the pattern's alternatives. Each method returns the end of what it finds at `at`, or `at`
// if there is none.
class Reader {
public:
    Reader(const Grammar& grammar, Bytes text) : grammar_(grammar), text_(text) {}

    size_t han(size_t at) const { return skip_all(at, kHanApart); }

    size_t word(size_t at) const {
        const size_t first = is_newline(text_[at]) ? at : skip_one(at, kSigns | kBlanks);
        const size_t end = letters(first);
        if (end == first) return at;
        return grammar_.contractions ? end + contraction_size(text_, end, /*any_case=*/true) : end;
    }

    size_t digits(size_t at) const {
        if (grammar_.max_digits == 0) return skip_all(at, kDigits);
        for (size_t count = 0; count < grammar_.max_digits; ++count) at = skip_one(at, kDigits);
        return at;
    }

    size_t punctuation(size_t at) const {
        const size_t first = text_[at] == ' ' ? at + 1 : at;
        size_t end = skip_all(first, kPunctuation);
        if (end == first) return at;
        const auto is_tail = [&](uint8_t byte) {
            return is_newline(byte) || (byte == '/' && grammar_.slash_in_tail);
        };
        while (end < text_.size() && is_tail(text_[end])) ++end;
        return end;
    }

    size_t white_space(size_t at) const {
        const size_t end = skip_all(at, kBlanks);
        for (size_t past_break = end; past_break > at; --past_break) {
            if (is_newline(text_[past_break - 1])) return past_break;
        }
        const size_t last_blank = end - decode_utf8_before(text_, end).size;
        return end == text_.size() || last_blank == at ? end : last_blank;
    }

private:
    // Han that is apart is in no word, but its numerals and signs still count as those.
    unsigned classes_of(char32_t code) const {
        const CharClass kind = class_of(code);
        if (!grammar_.han_apart || !is_of_script(code, kHan)) return 1U << kind;
        if (is_letter(kind)) return kHanApart;
        return kHanApart | (kind == kNumber ? kDigits : kSigns);
    }

    size_t skip_one(size_t at, unsigned classes) const {
        if (at == text_.size()) return at;
        const Char next = decode_utf8(text_, at);
        return (classes_of(next.code) & classes) != 0 ? at + next.size : at;
    }

    size_t skip_all(size_t at, unsigned classes) const {
        for (size_t next = skip_one(at, classes); next != at; next = skip_one(at, classes))
            at = next;
        return at;
    }

    size_t letters(size_t at) const {
        const size_t head_end = skip_all(at, kWordHead);
        const size_t tail_end = skip_all(head_end, kWordTail);
        if (tail_end != head_end) return tail_end;
        // With no lower case to end on, the regex backs up to the last caseless character, if any.
        size_t end = head_end;
        while (end > at && class_of(decode_utf8_before(text_, end).code) == kUpper) {
            end -= decode_utf8_before(text_, end).size;
        }
        return end > at ? end : head_end;
    }

    const Grammar& grammar_;
    Bytes text_;
};

}  // namespace

size_t o200k_piece_end(const Grammar& grammar, Bytes text, size_t at) {
    const Reader reader(grammar, text);
    size_t end = reader.han(at);
    if (end == at) end = reader.word(at);
    if (end == at) end = reader.digits(at);
    if (end == at) end = reader.punctuation(at);
    return end == at ? reader.white_space(at) : end;
}

}  // namespace tokmill
