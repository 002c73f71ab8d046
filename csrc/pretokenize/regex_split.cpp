#include "pretokenize/regex_split.h"

#include "regex/equivalence.h"
#include "simd/best_instructions.h"

namespace tokmill {
namespace {

// Without tables every node is visited for every character, which past this is too slow to offer.
constexpr size_t kMaxNodesWithoutTables = 2048;

// A byte that is not valid UTF-8 is seen as Python's surrogateescape shows it.
constexpr char32_t kEscapedBytes = 0xDC00;

constexpr uint64_t kAllBits = ~uint64_t{0};

bool is_ascii_block(const uint8_t* block) {
    uint64_t any = 0;
    for (size_t at = 0; at < kBlockSize; at += 8) any |= load<uint64_t>(block + at);
    return (any & 0x8080808080808080) == 0;
}

// Looks up a block's bytes, four at a time in one register. Left to itself, a compiler vectorises
// this into something slower.
void look_up_block(const uint8_t* bytes, const CharCode* table, CharCode* out) {
    for (size_t at = 0; at < kBlockSize; at += 4) {
        const auto code = [&](size_t i) { return uint64_t{table[bytes[at + i]]} << 16 * i; };
        const uint64_t four = code(0) | code(1) | code(2) | code(3);
        std::memcpy(out + at, &four, sizeof four);
    }
}

size_t count_bits(uint64_t mask) {
    return mask == kAllBits ? kBlockSize : static_cast<size_t>(std::popcount(mask));
}

void flag_piece_ends(Bits starts, std::span<const uint64_t> char_starts,
                     std::span<CharCode> codes) {
    size_t chars = 0;
    for (size_t block = 0; block < char_starts.size(); ++block) {
        for_each_bit(starts.word(block) & char_starts[block], 0, [&](size_t bit) {
            const size_t index = chars + count_bits(char_starts[block] & ~(kAllBits << bit));
            if (index > 0) codes[index - 1] |= kEndsPiece;
        });
        chars += count_bits(char_starts[block]);
    }
    codes.back() |= kEndsPiece;
}

// Collects one bit from each of 64 labels into a mask.
template <Label kBit>
uint64_t gather(const Label* labels) {
    constexpr uint64_t kLowBits = 0x0001000100010001;
    uint64_t mask = 0;
    for (size_t at = 0; at < kBlockSize; at += 16) {
        // Quarter q gets the bits of labels q, q + 4, q + 8 and q + 12, and is then moved q places
        // on.
        uint64_t quarters = 0;
        for (size_t i = 0; i < 16; i += 4) {
            quarters |= (load<uint64_t>(labels + at + i) >> std::countr_zero(kBit) & kLowBits) << i;
        }
        mask |= ((quarters | quarters >> 15 | quarters >> 30 | quarters >> 45) & 0xFFFF) << at;
    }
    return mask;
}

// Moves the low bits of `bits`, in order, to the set bits of `places`.
uint64_t spread(uint64_t bits, uint64_t places) {
    if (places == kAllBits) return bits;
    uint64_t result = 0;
    for (; places != 0; places &= places - 1, bits >>= 1) {
        const uint64_t lowest_place = places & (0 - places);
        result |= lowest_place * (bits & 1);
    }
    return result;
}

}  // namespace

RegexSplit::RegexSplit(const Regex& regex, const Options& options)
    : matcher_(regex, options.behavior, options.invert),
      over_bytes_(options.byte_chars),
      space_as_(options.space_as) {
    if (options.use_tables) tables_ = Tables::build(matcher_);
    if (!tables_ && matcher_.size() > kMaxNodesWithoutTables) throw PatternTooLarge();
    for (char32_t byte = 0; byte < 256; ++byte) {
        char32_t seen_as = byte < 0x80 ? byte : kEscapedBytes + byte;
        if (byte == ' ') seen_as = space_as_;
        if (options.byte_chars) seen_as = (*options.byte_chars)[byte];
        byte_codes_[byte] = static_cast<CharCode>(2 * matcher_.alphabet().class_of(seen_as));
    }
}

// Returns how many characters there are.
size_t RegexSplit::read_codes(Bytes text, CharCode* codes, uint64_t* char_starts) const {
    const Alphabet& alphabet = matcher_.alphabet();
    CharCode* out = codes;
    for (size_t block = 0, at = 0; block < block_count(text.size()); ++block) {
        const size_t end = std::min((block + 1) * kBlockSize, text.size());
        if (at + kBlockSize == end && (over_bytes_ || is_ascii_block(&text[at]))) {
            look_up_block(&text[at], byte_codes_.data(), out);
            char_starts[block] = kAllBits;
            out += kBlockSize;
            at = end;
            continue;
        }
        uint64_t starts = 0;
        while (at < end) {
            Char next{0, 1};
            *out = byte_codes_[text[at]];
            if (text[at] >= 0x80 && !over_bytes_) {
                next = decode_utf8(text, at);
                if (next.size > 1) *out = static_cast<CharCode>(2 * alphabet.class_of(next.code));
            }
            ++out;
            starts |= uint64_t{1} << at % kBlockSize;
            at += next.size;
        }
        char_starts[block] = starts;
    }
    return static_cast<size_t>(out - codes);
}

void RegexSplit::apply_labels(const Label* labels, const uint64_t* char_starts,
                              Pieces& pieces) const {
    After after_dropped;
    RunFollower rest_of_char;
    for (size_t block = 0; block < pieces.blocks(); ++block) {
        const uint64_t places = char_starts[block];
        pieces.starts().word(block) |= spread(gather<kStartsPiece>(labels), places);
        if (matcher_.drops()) {
            const uint64_t firsts = spread(gather<kDropped>(labels), places);
            const uint64_t rest = rest_of_char.fill(after_dropped(firsts) & ~places, ~places);
            if ((firsts | rest) != 0) pieces.dropped().word(block) |= firsts | rest;
        }
        labels += count_bits(places);
    }
}

void RegexSplit::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    uint64_t* char_starts = pieces.spare_bits.room(pieces.blocks());
    CharCode* codes = pieces.spare_codes[0].room(text.size() + kBlockSize);
    const std::span chars(codes, read_codes(text, codes, char_starts));
    if (!over_bytes_ && chars.size() == text.size()) pieces.note_single_bytes();
    std::fill_n(codes + chars.size(), kBlockSize, 0);
    flag_piece_ends(pieces.starts(), {char_starts, pieces.blocks()}, chars);

    // Either way, the labels take the place of the codes.
    if (tables_) {
        const std::span states(pieces.spare_codes[1].room(chars.size()), chars.size());
        tables_->backward.run_backward(chars, states.data(), *pieces.interrupt);
        tables_->forward.run_forward(states, codes, *pieces.interrupt);
    } else {
        matcher_.label_without_tables(chars, *pieces.interrupt);
    }
    with_best_instructions([&] { apply_labels(codes, char_starts, pieces); });
}

Cut RegexSplit::judge_cut(Neighbours& neighbours) const {
    if (!tables_) return Cut::kUnsafe;
    if (!over_bytes_) {
        const auto class_of = [&](char32_t code) {
            return matcher_.alphabet().class_of(code == ' ' ? space_as_ : code);
        };
        return tables_->judge_cut(class_of(neighbours.left), class_of(neighbours.right));
    }
    uint8_t both[8];
    uint8_t* right = encode_utf8(neighbours.left, both);
    encode_utf8(neighbours.right, right);
    return tables_->judge_cut(byte_codes_[right[-1]] / 2, byte_codes_[right[0]] / 2);
}

bool RegexSplit::splits_like(const RegexSplit& other) const {
    return tables_ && other.tables_ && !over_bytes_ && !other.over_bytes_ &&
           split_alike(matcher_.alphabet(), *tables_, other.matcher_.alphabet(), *other.tables_);
}

}  // namespace tokmill
