#include "bpe/seams.h"

#include <algorithm>

#include "simd/best_instructions.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

constexpr uint32_t kWideChars = 0x10000;

bool is_wide_lead(uint8_t byte) { return (byte & 0xF0) == 0xE0; }

// The part that a token holds of the three-byte character at one of its ends.
struct Edge {
    size_t known_bytes = 0;  // 0 if no such character can be there
    uint32_t code = 0;       // unknown bits are zero
};

Edge leading_edge(Bytes token) {
    uint8_t bytes[3] = {0xE0, 0x80, 0x80};
    const size_t known = std::min<size_t>(token.size(), 3);
    std::copy_n(token.begin(), known, bytes);
    const bool fits =
        is_wide_lead(bytes[0]) && is_continuation(bytes[1]) && is_continuation(bytes[2]);
    return fits ? Edge{known, decode_three_bytes(bytes)} : Edge{};
}

Edge trailing_edge(Bytes token) {
    uint8_t bytes[3] = {0xE0, 0x80, 0x80};
    const size_t known = std::min<size_t>(token.size(), 3);
    std::ranges::copy(token.last(known), bytes + 3 - known);
    const Edge whole = leading_edge(bytes);
    return whole.known_bytes != 0 ? Edge{known, whole.code} : Edge{};
}

}  // namespace

SeamFilter::SeamFilter()
    : pairs_((size_t{1} << kPairBits) / 8), tails_before_(kWideChars * sizeof(uint64_t)) {}

void SeamFilter::add_merge(Bytes left, Bytes right) {
    const Edge ending = trailing_edge(left), starting = leading_edge(right);
    if (ending.known_bytes == 0 || starting.known_bytes == 0) return;
    const uint32_t right_end = starting.code + (1U << 6 * (3 - starting.known_bytes));
    const uint32_t left_step = ending.known_bytes == 3 ? kWideChars : 1U << 12;
    for (uint32_t second = starting.code; second < right_end; ++second) {
        if (ending.known_bytes + starting.known_bytes < 5) {
            tails_before_.as<uint64_t>()[second] |= uint64_t{1} << ending.code % 64;
            continue;
        }
        for (uint32_t first = ending.code; first < kWideChars; first += left_step) {
            uint8_t pair[8] = {};
            encode_utf8(second, encode_utf8(first, pair));
            Bits(pairs_.as<uint64_t>()).set(pair_bit(pair));
        }
    }
}

void SeamFilter::add_whole_piece_token(Bytes token) {
    for (size_t at = 1; at < token.size(); ++at) add_merge(token.first(at), token.subspan(at));
    if (const Edge first = leading_edge(token); first.known_bytes == 3) {
        forbid_before(first.code);
    }
    if (const Edge last = trailing_edge(token); last.known_bytes == 3) {
        tails_before_any_ |= uint64_t{1} << last.code % 64;
    }
}

inline void SeamFilter::set_seam_starts(Bytes text, const BlockMasks* masks, Bits starts) const {
    const auto* pairs = pairs_.as<const uint64_t>();
    const auto* tails_before = tails_before_.as<const uint64_t>();
    uint64_t carried = 0;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const uint64_t wide = masks[block].wide;
        uint64_t found = starts.word(block);
        for_each_bit(wide & (wide << 3 | carried) & ~found, block, [&](size_t at) {
            const uint64_t bit = pair_bit(&text[at - 3]);
            const uint64_t tails = tails_before[decode_three_bytes(&text[at])] | tails_before_any_;
            const uint64_t crossed = pairs[bit / 64] >> bit % 64 | tails >> text[at - 1] % 64;
            found |= (~crossed & 1) << at % kBlockSize;
        });
        starts.word(block) = found;
        carried = wide >> (kBlockSize - 3);
    }
}

void SeamFilter::split(Pieces& pieces) const {
    if (!pieces.has_wide_chars()) return;
    const BlockMasks* masks = pieces.masks();
    with_best_instructions([&] { set_seam_starts(pieces.text(), masks, pieces.starts()); });
}

}  // namespace tokmill
