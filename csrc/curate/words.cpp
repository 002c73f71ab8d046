#include "curate/words.h"

#include <atomic>

#include "base/errors.h"
#include "normalize/unicode_form.h"
#include "unicode/classes.h"
#include "unicode/tokenizers_chars.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

constexpr uint64_t kWordBase = 0xD1342543DE82EF95;
constexpr size_t kBlock = 16;  // bytes of a word that are hashed at once

// A word is hashed as plain letters: ASCII in lower case, and two or three bytes for any other.
uint64_t hash_of_block(uint64_t low, uint64_t high, uint64_t before) {
    return fold_multiply(low ^ kGoldenRatio, high ^ before ^ kWordBase);
}

constexpr Word word_of(uint64_t hash, Writing writing) {
    return hash << 8 | static_cast<uint8_t>(writing);
}

// What a character stands for, in 64 bits: up to seven bytes of plain letters, and its role.
class Folded {
public:
    enum Role : uint8_t { kUnknown, kSeparator, kDigit, kLetter };  // plus a Writing, for a letter
    static constexpr size_t kMaxBytes = 7;

    explicit Folded(uint64_t bits) : bits_(bits) {}
    Folded(uint64_t bytes, size_t size, unsigned role) : bits_(bytes << 8 | size << 3 | role) {}

    uint64_t bits() const { return bits_; }
    uint64_t bytes() const { return bits_ >> 8; }
    size_t size() const { return bits_ >> 3 & 7; }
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
    uint64_t bytes = 0;
    size_t size = 0;
    for (const char32_t letter : letters) {
        const size_t width = letter < 0x80 ? 1 : letter < 0x10000 ? 2 : 3;
        if (size + width > Folded::kMaxBytes) break;  // only a few ligatures of whole words
        bytes |= uint64_t{letter} << 8 * size;
        size += width;
    }
    const Writing writing = letters.empty() ? Writing::kSpaced : writing_of_letter(letters[0]);
    const bool is_digit = kind == kNumber && writing != Writing::kHan;
    const unsigned role = Folded::kLetter + static_cast<unsigned>(writing);
    return {bytes, size, is_digit ? unsigned{Folded::kDigit} : role};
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

size_t end_of_digits(Bytes text, size_t at) {
    while (at < text.size()) {
        const Char next = decode_utf8(text, at);
        if (fold(next.code).role() != Folded::kDigit) break;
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

// By a size up to eight: a mask of that many bytes.
constexpr auto kByteMasks = [] {
    std::array<uint64_t, 9> masks{};
    for (size_t size = 1; size < masks.size(); ++size) masks[size] = masks[size - 1] << 8 | 0xFF;
    return masks;
}();

constexpr uint64_t in_each_byte(uint8_t byte) { return uint64_t{0x0101010101010101} * byte; }

}  // namespace

TextList::TextList(Bytes data, std::span<const int64_t> offsets) : data_(data), offsets_(offsets) {
    if (offsets.empty() || offsets.front() < 0 || !std::ranges::is_sorted(offsets) ||
        static_cast<size_t>(offsets.back()) > data.size())
        throw InputError("the offsets are impossible");
}

Words::RunLength::RunLength(size_t words) : length(words) {
    for (size_t i = 0; i < words; ++i) factor *= kWordBase;
}

void Words::end_word() {
    if (letters_.empty()) return;
    std::fill_n(letters_.room(kBlock), kBlock, 0);
    uint64_t hash = 0;
    for (size_t at = 0; at < letters_.size(); at += kBlock)
        hash =
            hash_of_block(load<uint64_t>(&letters_[at]), load<uint64_t>(&letters_[at + 8]), hash);
    words_.push_back(word_of(hash, Writing::kSpaced));
    letters_.clear();
}

size_t Words::add_by_characters(Bytes text, size_t at, Numbers numbers) {
    while (at < text.size()) {
        const Char next = decode_utf8(text, at);
        const Folded folded = fold(next.code);
        if (folded.role() == Folded::kDigit && numbers == Numbers::kAllAlike) {
            letters_.push_back('0');
            at = end_of_number(text, at);
            continue;
        }
        at += next.size;
        if (folded.role() == Folded::kLetter || folded.role() == Folded::kDigit) {
            const uint64_t bytes = folded.bytes();
            uint8_t* out = letters_.room(sizeof bytes);
            std::memcpy(out, &bytes, sizeof bytes);
            letters_.set_end(out + folded.size());
            continue;
        }
        end_word();
        if (next.code < 0x80) return at;
        if (folded.role() == Folded::kSeparator) continue;
        const auto writing = static_cast<Writing>(folded.role() - Folded::kLetter);
        words_.push_back(word_of(hash_of_block(folded.bytes(), 0, 0), writing));
    }
    end_word();
    return at;
}

// Fills `edges_` with where each run of letters, digits and bytes beyond ASCII starts and ends.
void Words::find_runs(Bytes slice) {
    const size_t blocks = slice.size() / 64 + 1;
    padded_.resize(std::max(padded_.size(), 64 * blocks + kBlock));
    std::ranges::copy(slice, padded_.begin());
    masks_.resize(std::max(masks_.size(), blocks));
    kernel().classify(padded_.data(), slice.size(), masks_.data());
    edge_bits_.resize(blocks);
    uint64_t carry = 0;
    for (size_t block = 0; block < blocks; ++block) {
        const BlockMasks& masks = masks_[block];
        const uint64_t bits =
            masks.letter() | masks.of_class[kNumber] | masks.lead | masks.continuation;
        edge_bits_[block] = bits ^ (bits << 1 | std::exchange(carry, bits >> 63));
    }
    edges_.clear();
    edges_.set_end(kernel().list_bits(edge_bits_, 0, edges_.room(64 * (blocks + 1))));
}

size_t Words::add_slice(Bytes text, size_t first, Numbers numbers) {
    constexpr size_t kSliceSize = 1 << 13;
    const Bytes slice = text.subspan(first, std::min(kSliceSize, text.size() - first));
    find_runs(slice);
    // Of the bytes in a run, only a digit lacks this bit.
    const uint64_t needed = numbers == Numbers::kAllAlike ? in_each_byte(0x40) : 0;
    const uint8_t* const bytes = padded_.data();
    const std::span<const uint32_t> edges = edges_.view();
    size_t done = 0;
    Word* out = words_.room(edges.size());
    for (size_t i = 0; i < edges.size(); i += 2) {
        const size_t start = edges[i], size = edges[i + 1] - start;
        const uint64_t low_mask = kByteMasks[std::min<size_t>(size, 8)];
        const uint64_t high_mask = kByteMasks[std::clamp<size_t>(size, 8, kBlock) - 8];
        const auto low = load<uint64_t>(bytes + start), high = load<uint64_t>(bytes + start + 8);
        const uint64_t odd_bits = ((low ^ needed) & low_mask) | ((high ^ needed) & high_mask);
        if (start < done) continue;
        const bool is_plain = (odd_bits & (needed | in_each_byte(0x80))) == 0;
        if (is_plain && size <= kBlock && start + size < slice.size()) [[likely]] {
            constexpr uint64_t kLowerCase = in_each_byte(0x20);
            const uint64_t hash =
                hash_of_block((low | kLowerCase) & low_mask, (high | kLowerCase) & high_mask, 0);
            *out++ = word_of(hash, Writing::kSpaced);
            continue;
        }
        words_.set_end(out);
        done = add_by_characters(text, first + start, numbers) - first;
        out = words_.room(edges.size());
    }
    words_.set_end(out);
    return first + std::max(done, slice.size());
}

void Words::assign(Bytes text, Numbers numbers) {
    words_.clear();
    for (size_t at = 0; at < text.size();) at = add_slice(text, at, numbers);
    prefixes_.clear();
    const std::span<const Word> words = words_.view();
    const std::span<uint64_t> sums(prefixes_.room(words.size() + 1), words.size() + 1);
    uint64_t sum = 0;
    for (size_t i = 0; i < words.size(); ++i) {
        sums[i] = sum;
        sum = sum * kWordBase + words[i];
    }
    sums.back() = sum;
    prefixes_.set_end(sums.data() + sums.size());
}

}  // namespace tokmill
