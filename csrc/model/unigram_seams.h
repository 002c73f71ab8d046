// Seams for Unigram: places between two characters that no token has side by side. Every path
// passes through one. Whole words with their punctuation, and Chinese clauses, seldom repeat; the
// fragments between their seams do, and so hit the cache.
#pragma once

#include <bitset>

#include "base/hash.h"
#include "model/model.h"

namespace tokmill {

// Cuts pieces at a Unigram model's seams.
class UnigramSeams final : public PreTokenizer {
public:
    // A longer segment is left whole, which bounds the sums and so their rounding errors.
    static constexpr size_t kMaxSegmentSize = size_t{1} << 18;

    // `unreliable_ids` are of tokens that text may not become, or that fuse with unknown ones.
    UnigramSeams(const TokenList& tokens, std::span<const TokenId> unreliable_ids);

    void split(Pieces& pieces) const override;

    // The first seam at or after `from`, or the text's size.
    size_t next(Bytes text, size_t from) const;

    // What follows a seam can depend on the sum so far.
    Cut judge_cut(Neighbours&) const override { return Cut::kUnsafe; }

private:
    static constexpr size_t kAscii = 128, kKnownChars = 0x10000;

    size_t pair_bit(char32_t left, char32_t right) const {
        return (uint64_t{left} << 32 | right) * kGoldenRatio >> pair_shift_;
    }

    bool is_seam(char32_t left, char32_t right) const;
    bool is_wide_seam(char32_t left, char32_t right) const;

    std::vector<uint64_t> pairs_;  // by hash, so it may err toward "a token has these"
    int pair_shift_;
    std::bitset<kKnownChars> is_known_;  // no unknown run includes these
    std::bitset<kAscii * kAscii> is_ascii_seam_;
};

}  // namespace tokmill
