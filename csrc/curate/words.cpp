#include "curate/words.h"

#include <atomic>

#include "base/errors.h"
#include "normalize/unicode_form.h"
#include "unicode/classes.h"
#include "unicode/tokenizers_chars.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

// A word's hash is a polynomial in its letters' hashes. A small base keeps each step short.
constexpr uint64_t kLetterBase = 5, kWordBase = 0xD1342543DE82EF95;

// Its low byte is 0, and so is that of every polynomial.
constexpr uint64_t hash_of_letter(char32_t code) { return scramble(code) << 9 | 0x100; }

// Each ASCII letter's and digit's hash, and 0 for what ends a word.
constexpr auto kAscii = [] {
    std::array<uint64_t, 128> hashes{};
    for (char32_t code = '0'; code <= '9'; ++code) hashes[code] = hash_of_letter(code);
    for (char32_t code = 'a'; code <= 'z'; ++code)
        hashes[code] = hashes[code - 'a' + 'A'] = hash_of_letter(code);
    return hashes;
}();

// What a character stands for, in 64 bits: the hash of its plain letters, their count, its role.
class Folded {
public:
    enum Role : uint8_t { kUnknown, kSeparator, kDigit, kLetter };  // plus a Writing, for a letter

    explicit Folded(uint64_t bits) : bits_(bits) {}
    Folded(uint64_t hash, size_t letters, unsigned role) : bits_(hash | letters << 3 | role) {}

    uint64_t bits() const { return bits_; }
    uint64_t hash() const { return bits_ & ~uint64_t{0xFF}; }
    size_t letters() const { return bits_ >> 3 & 31; }
    unsigned role() const { return bits_ & 7; }

private:
    uint64_t bits_;
};

Writing writing_of_letter(char32_t code) {
    if (is_of_script(code, kHan)) return Writing::kHan;
    if (code >= 0x3040 && code < 0x3100) return Writing::kKana;
    const bool is_thai_or_lao = code >= 0xE00 && code < 0xF00;
    const bool is_burmese = code >= 0x1000 && code < 0x10A0;
    const bool is_khmer = code >= 0x1780 && code < 0x1800;
    return is_thai_or_lao || is_burmese || is_khmer ? Writing::kSoutheastAsian : Writing::kSpaced;
}

std::u32string characters_of(std::string_view text, char32_t if_empty) {
    std::u32string codes;
    for (size_t at = 0; at < text.size();) {
        const Char next = decode_utf8(to_bytes(text), at);
        codes += next.code;
        at += next.size;
    }
    return codes.empty() ? std::u32string{if_empty} : codes;
}

// Takes a letter apart, in lower case and with no accents.
std::u32string plain_letters(char32_t code) {
    std::u32string letters;
    for (const char32_t wide : characters_of(tokenizers::compatibility_decomposition(code), code)) {
        for (const char32_t lower : characters_of(tokenizers::lower_case(wide), wide)) {
            for (const char32_t part : decomposed(lower)) {
                // These three have the capitals of other letters.
                if (part == U'ß') {
                    letters += U"ss";
                } else if (part == U'ς' || part == U'ı') {
                    letters += part == U'ς' ? U'σ' : U'i';
                } else if (!tokenizers::is_nonspacing_mark(part)) {
                    letters += part;
                }
            }
        }
    }
    return letters;
}

Folded fold_slowly(char32_t code) {
    const CharClass kind = class_of(code);
    const bool is_invisible = code == 0xAD || code == 0x200C || code == 0x200D || code == 0x2060;
    if (is_invisible) return {0, 0, Folded::kLetter};
    if (!is_letter(kind) && kind != kMark && kind != kNumber) return {0, 0, Folded::kSeparator};
    const std::u32string letters = plain_letters(code);
    uint64_t hash = 0;
    for (const char32_t letter : letters) hash = hash * kLetterBase + hash_of_letter(letter);
    const Writing writing = letters.empty() ? Writing::kSpaced : writing_of_letter(letters[0]);
    const bool is_digit = kind == kNumber && writing != Writing::kHan;
    const unsigned role = Folded::kLetter + static_cast<unsigned>(writing);
    return {hash, letters.size(), is_digit ? unsigned{Folded::kDigit} : role};
}

// Folding takes several searches, so it is done once for each character. Threads that race here
// store the same value.
Folded fold(char32_t code) {
    static std::array<std::atomic<uint64_t>, kDirectCodePoints> known;
    if (code == kInvalidChar) return {0, 0, Folded::kSeparator};
    if (code >= kDirectCodePoints) return fold_slowly(code);
    if (const uint64_t bits = known[code].load(std::memory_order_relaxed); bits != 0)
        return Folded(bits);
    const Folded folded = fold_slowly(code);
    known[code].store(folded.bits(), std::memory_order_relaxed);
    return folded;
}

constexpr bool is_ascii_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }

size_t end_of_digits(Bytes text, size_t at) {
    while (at < text.size()) {
        const Char next = decode_utf8(text, at);
        if (next.code < 0x80 ? !is_ascii_digit(text[at]) : fold(next.code).role() != Folded::kDigit)
            break;
        at += next.size;
    }
    return at;
}

// A number is digits, and perhaps a point or a comma and more digits.
size_t end_of_number(Bytes text, size_t start) {
    const size_t end = end_of_digits(text, start);
    if (end == text.size() || (text[end] != '.' && text[end] != ',')) return end;
    const size_t end_of_fraction = end_of_digits(text, end + 1);
    return end_of_fraction > end + 1 ? end_of_fraction : end;
}

template <Numbers kNumbers>
void split(Bytes text, Buffer<Word>& words) {
    constexpr size_t kBytesAtOnce = 1 << 14;
    constexpr bool kFoldsNumbers = kNumbers == Numbers::kAllAlike;
    uint64_t word = 0;  // of the letters since the last separator
    for (size_t at = 0; at < text.size();) {
        const size_t stop = std::min(at + kBytesAtOnce, text.size());
        Word* out = words.room(kBytesAtOnce + 2);
        while (at < stop) {
            const uint8_t byte = text[at];
            if (byte < 0x80 && !(kFoldsNumbers && is_ascii_digit(byte))) [[likely]] {
                // Words end too often and too irregularly for a branch.
                const uint64_t letter = kAscii[byte], goes_on = letter >> 8 & 1;
                *out = word;
                out += static_cast<uint64_t>(word != 0) & ~goes_on;
                word = (word * kLetterBase + letter) & (0 - goes_on);
                ++at;
                continue;
            }
            const Char next = decode_utf8(text, at);
            const Folded folded = byte < 0x80 ? Folded(0, 0, Folded::kDigit) : fold(next.code);
            if (kFoldsNumbers && folded.role() == Folded::kDigit) {
                word = word * kLetterBase + kAscii['0'];
                at = end_of_number(text, at);
                continue;
            }
            at += next.size;
            if (folded.role() == Folded::kLetter || folded.role() == Folded::kDigit) {
                for (size_t i = 0; i < folded.letters(); ++i) word *= kLetterBase;
                word += folded.hash();
                continue;
            }
            if (word != 0) *out++ = std::exchange(word, 0);
            if (folded.role() > Folded::kLetter)
                *out++ = folded.hash() | (folded.role() - Folded::kLetter);
        }
        words.set_end(out);
    }
    if (word != 0) words.push_back(word);
}

}  // namespace

TextList::TextList(Bytes data, std::span<const int64_t> offsets) : data_(data), offsets_(offsets) {
    if (offsets.empty() || offsets.front() < 0 || !std::ranges::is_sorted(offsets) ||
        static_cast<size_t>(offsets.back()) > data.size())
        throw InputError("the offsets are impossible");
}

Words::RunLength::RunLength(size_t words) : length(words) {
    for (size_t i = 0; i < words; ++i) factor *= kWordBase;
}

void Words::assign(Bytes text, Numbers numbers) {
    words_.clear();
    numbers == Numbers::kKept ? split<Numbers::kKept>(text, words_)
                              : split<Numbers::kAllAlike>(text, words_);
    prefixes_.clear();
    uint64_t* out = prefixes_.room(size() + 1);
    uint64_t sum = *out++ = 0;
    for (const Word word : words_.view()) *out++ = sum = sum * kWordBase + word;
    prefixes_.set_end(out);
}

}  // namespace tokmill
