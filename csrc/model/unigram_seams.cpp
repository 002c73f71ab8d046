#include "model/unigram_seams.h"

#include "simd/best_instructions.h"
#include "unicode/utf8.h"

namespace tokmill {

UnigramSeams::UnigramSeams(const TokenList& tokens, std::span<const TokenId> unreliable_ids)
    : pairs_(std::bit_ceil(tokens.size() / 16 + 2)),
      pair_shift_(64 - std::countr_zero(64 * pairs_.size())) {
    std::vector<TokenId> unreliable(unreliable_ids.begin(), unreliable_ids.end());
    std::ranges::sort(unreliable);
    std::bitset<kKnownChars> ends_unreliable;
    std::bitset<kAscii * kAscii> is_ascii_pair;
    for (size_t index = 0; index < tokens.size(); ++index) {
        const Bytes token = tokens.bytes(index);
        if (token.empty()) continue;
        const Char first = decode_utf8(token, 0);
        Char left = first;
        for (size_t at = first.size; at < token.size(); at += left.size) {
            const Char right = decode_utf8(token, at);
            if ((left.code | right.code) < kAscii) {
                is_ascii_pair[left.code * kAscii + right.code] = true;
            } else {
                const size_t bit = pair_bit(left.code, right.code);
                pairs_[bit / 64] |= uint64_t{1} << bit % 64;
            }
            left = right;
        }
        if (first.size == token.size() && first.code < kKnownChars) is_known_[first.code] = true;
        if (!std::ranges::binary_search(unreliable, tokens.id(index))) continue;
        for (const char32_t end : {first.code, left.code})
            ends_unreliable[end % kKnownChars] = true;
    }
    is_known_ &= ~ends_unreliable;
    for (size_t pair = 0; pair < is_ascii_seam_.size(); ++pair) {
        is_ascii_seam_[pair] =
            !is_ascii_pair[pair] && (is_known_[pair / kAscii] || is_known_[pair % kAscii]);
    }
}

bool UnigramSeams::is_seam(char32_t left, char32_t right) const {
    if ((left | right) < kAscii) return is_ascii_seam_[left * kAscii + right];
    return (left | right) < kKnownChars && is_wide_seam(left, right);
}

// This has no branch, so that the misses in the CPU's caches overlap.
bool UnigramSeams::is_wide_seam(char32_t left, char32_t right) const {
    const size_t bit = pair_bit(left, right);
    const bool is_pair = (pairs_[bit / 64] >> bit % 64 & 1) != 0;
    const bool has_known = int{is_known_[left]} + int{is_known_[right]} > 0;
    return has_known && !is_pair;
}

size_t UnigramSeams::next(Bytes text, size_t from) const {
    for (size_t at = from; at < text.size(); ++at) {
        if (is_seam(decode_utf8_before(text, at).code, decode_utf8(text, at).code)) return at;
    }
    return text.size();
}

void UnigramSeams::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    pieces.keep_word_starts();
    if (text.size() > kMaxSegmentSize) return;
    const BlockMasks* const masks = pieces.byte_masks();
    const Bits starts = pieces.starts();
    with_best_instructions([&] {
        After after_symbol, after_other, after_last_byte, after_last_but_one;
        for (size_t block = 0; block < pieces.blocks(); ++block) {
            // Between letters there is seldom a seam, but in scripts with thousands of them.
            const BlockMasks& here = masks[block];
            const uint64_t symbols = here.of_class[kSymbol] | here.of_class[kNumber];
            // Control characters are among these, and are judged in the slower way too.
            const uint64_t other = ~(here.of_class[kWhitespace] | symbols | here.letter());
            const uint64_t continuing = other & ~here.lead;
            const uint64_t follows_two_bytes = after_last_byte(continuing);
            const uint64_t follows_three =
                follows_two_bytes & after_last_but_one(follows_two_bytes);
            uint64_t places = symbols | after_symbol(symbols) | here.space | follows_three;
            const uint64_t is_ascii_pair = ~(other | after_other(other));
            places &= here.present & ~continuing & ~starts.word(block);
            if (block == 0) places &= ~uint64_t{1};

            uint64_t seams = 0;
            for_each_bit(places & is_ascii_pair, block, [&](size_t at) {
                seams |= uint64_t{is_ascii_seam_[text[at - 1] * kAscii + text[at]]}
                         << at % kBlockSize;
            });
            const uint64_t han = here.han_lead & here.continuation >> 1 & here.continuation >> 2;
            const uint64_t is_han_pair = han & han << 3;
            for_each_bit(places & is_han_pair, block, [&](size_t at) {
                const bool found =
                    is_wide_seam(decode_three_bytes(&text[at - 3]), decode_three_bytes(&text[at]));
                seams |= uint64_t{found} << at % kBlockSize;
            });
            for_each_bit(places & ~(is_ascii_pair | is_han_pair), block, [&](size_t at) {
                const bool found =
                    is_seam(decode_utf8_before(text, at).code, decode_utf8(text, at).code);
                seams |= uint64_t{found} << at % kBlockSize;
            });
            starts.word(block) |= seams;
        }
    });
}

}  // namespace tokmill
