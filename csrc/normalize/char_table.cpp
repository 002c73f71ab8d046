#include "normalize/char_table.h"

#include <bit>
#include <memory>
#include <numeric>

#include "simd/best_instructions.h"

namespace tokmill {
namespace {

constexpr uint64_t kOnes = 0x0101010101010101, kTops = kOnes * 0x80;
constexpr char32_t kFirstHan = 0x4E00, kHanCount = 0xA000 - kFirstHan;

// The top bit of each of eight bytes that is not printable ASCII. Only the lowest is exact.
uint64_t unprintable(uint64_t bytes) {
    return (bytes | (bytes + kOnes) | (bytes - kOnes * ' ')) & kTops;
}

// The bits to XOR to turn each line break into a space, up to the first byte that is not ASCII.
uint64_t line_break_bits(uint64_t bytes) {
    const uint64_t breaks = ~((bytes ^ kOnes * '\n') + kOnes * 0x7F) & ~bytes & kTops;
    return (breaks >> 7) * ('\n' ^ ' ');
}

// The bit that makes each capital a small letter, up to the first byte that is not ASCII.
uint64_t case_bits(uint64_t bytes) {
    return ((bytes + kOnes * (0x80 - 'A')) & ~(bytes + kOnes * (0x7F - 'Z')) & kTops) >> 2;
}

}  // namespace

CharTable::CharTable(Rule rule)
    : rule_(std::move(rule)),
      ascii_(classify_ascii()),
      makes_space_of_line_break_(entry_of('\n').size == 1 && entry_of('\n').bytes[0] == ' ') {}

CharTable::~CharTable() {
    for (const std::atomic<const Page*>& page : pages_) delete page.load();
}

CharTable::Ascii CharTable::classify_ascii() const {
    bool is_kept = true, is_lowered = true;
    for (char32_t code = ' '; code <= '~'; ++code) {
        const Entry& entry = entry_of(code);
        is_kept &= entry.size == 1 && entry.bytes[0] == code;
        is_lowered &= entry.size == 1 && entry.bytes[0] == (code | case_bits(code));
    }
    if (is_kept) return kKept;
    return is_lowered ? kLowered : kChangedOtherwise;
}

CharTable::Han CharTable::classify_han() const {
    bool is_kept = true, is_spaced = true;
    for (char32_t code = kFirstHan; code - kFirstHan < kHanCount; ++code) {
        const Bytes replacement = replacement_of(code).value_or(Bytes());
        is_kept &= replacement.size() == 3 && decode_utf8(replacement, 0).code == code;
        is_spaced &= replacement.size() == 5 && replacement[0] == ' ' &&
                     decode_utf8(replacement, 1).code == code && replacement[4] == ' ';
    }
    Han han = kHanChangedOtherwise;
    if (is_kept) {
        han = kHanKept;
    } else if (is_spaced) {
        han = kHanSpaced;
    }
    han_ = han;
    return han;
}

// Threads may race to fill a page. All make the same one, and the first is kept.
const CharTable::Page& CharTable::fill_page(size_t number) const {
    auto page = std::make_unique<Page>();
    for (auto code = static_cast<char32_t>(number * kPageSize); Entry& entry : *page) {
        const std::optional<std::string> replacement = rule_(code++);
        entry.size = kNoReplacement;
        if (!replacement || replacement->size() > sizeof entry.bytes) continue;
        entry.size = static_cast<uint8_t>(replacement->size());
        std::ranges::copy(to_bytes(*replacement), entry.bytes);
    }
    const Page* known = nullptr;
    return pages_[number].compare_exchange_strong(known, page.get()) ? *page.release() : *known;
}

std::optional<Bytes> CharTable::replacement_of(char32_t code) const {
    if (code == kInvalidChar || entry_of(code).size == kNoReplacement) return std::nullopt;
    return Bytes(entry_of(code).bytes, entry_of(code).size);
}

Cut CharTable::judge_cut(Neighbours& neighbours) const {
    const Bytes left = replacement_of(neighbours.left).value_or(Bytes());
    const Bytes right = replacement_of(neighbours.right).value_or(Bytes());
    if (left.empty() || right.empty()) return Cut::kUnsafe;
    neighbours = {decode_utf8_before(left, left.size()).code, decode_utf8(right, 0).code};
    const bool are_valid = neighbours.left != kInvalidChar && neighbours.right != kInvalidChar;
    return are_valid ? Cut::kHarmless : Cut::kUnsafe;
}

// Each step stores a fixed number of bytes, and then advances by the true one.
template <bool kKeepsAlignments>
size_t CharTable::rewrite_some(Bytes text, size_t at, size_t stop, Draft& draft) const {
    const size_t most = (stop - at + 1) * sizeof(Entry);
    uint8_t* out = draft.text.room(most);
    uint32_t* sources = kKeepsAlignments ? draft.sources->room(most) : nullptr;
    const uint64_t lowering = ascii_ == kLowered ? ~uint64_t{0} : 0;
    const uint64_t spacing = makes_space_of_line_break_ ? ~uint64_t{0} : 0;
    const uint8_t limit = ascii_ == kChangedOtherwise ? 0 : 0x80;
    Han han = han_;
    while (at < stop) {
        if (text[at] < limit) {
            auto bytes = load<uint64_t>(&text[at]);
            bytes ^= line_break_bits(bytes) & spacing;
            const uint64_t changed = bytes | (case_bits(bytes) & lowering);
            std::memcpy(out, &changed, sizeof changed);
            if (kKeepsAlignments) std::iota(sources, sources + 8, static_cast<uint32_t>(at));
            if (unprintable(bytes) == 0 && at + 8 <= stop) {
                out += 8;
                at += 8;
                if (kKeepsAlignments) sources += 8;
                continue;
            }
            const auto printable = static_cast<size_t>(std::countr_zero(unprintable(bytes))) / 8;
            const size_t count = std::min(printable, stop - at);
            out += count;
            at += count;
            if (kKeepsAlignments) sources += count;
            if (at == stop) break;
        }
        const Char next = decode_utf8(text, at);
        size_t size = 1;
        const bool is_han = next.code - kFirstHan < kHanCount;
        if (is_han && han == kNotClassified) han = classify_han();
        if (is_han && han != kHanChangedOtherwise) {
            const uint64_t own = load<uint32_t>(&text[at]) & 0xFFFFFF;
            const uint64_t replacement =
                han == kHanKept ? own : ' ' | own << 8 | uint64_t{' '} << 32;
            size = han == kHanKept ? 3 : 5;
            std::memcpy(out, &replacement, sizeof replacement);
        } else if (next.code == kInvalidChar) [[unlikely]] {
            *out = text[at];
        } else {
            const Entry& entry = entry_of(next.code);
            if (entry.size == kNoReplacement) break;
            size = entry.size;
            std::memcpy(out, &entry, sizeof entry);
        }
        if (kKeepsAlignments) {
            std::fill_n(sources, sizeof(Entry), static_cast<uint32_t>(at));
            sources += size;
        }
        out += size;
        at += next.size;
    }
    draft.text.set_end(out);
    if (kKeepsAlignments) draft.sources->set_end(sources);
    return at;
}

size_t CharTable::rewrite(Bytes text, size_t at, Draft& draft) const {
    constexpr size_t kStep = 1024;  // so that room for the longest replacements stays small
    for (size_t stop = at; at >= stop && at < text.size(); draft.check_size()) {
        stop = std::min(at + kStep, text.size());
        with_best_instructions([&] {
            at = draft.sources != nullptr ? rewrite_some<true>(text, at, stop, draft)
                                          : rewrite_some<false>(text, at, stop, draft);
        });
    }
    return at;
}

}  // namespace tokmill
