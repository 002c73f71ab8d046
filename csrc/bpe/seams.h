// Seams: places inside a piece that no merge can cross, so that the two sides encode apart.
//
// Chinese and Japanese pieces are whole clauses, which never repeat; the fragments between their
// seams do, and so hit the cache. The first merge to cross a place would join a token that ends
// there to one that starts there. If no merge's two sides fit the characters around the place,
// there is no first crossing. The filter may err only toward "a merge could cross".
#pragma once

#include "base/hash.h"
#include "base/pages.h"
#include "pretokenize/pieces.h"

namespace tokmill {

// Cuts pieces at the seams between three-byte characters.
class SeamFilter final : public PreTokenizer {
public:
    SeamFilter();

    // Records a merge of `left` and `right`.
    void add_merge(Bytes left, Bytes right);

    // Records a token that only a whole piece becomes. Such a piece is never cut, and no fragment
    // ever equals it, so fragments need no treatment of their own.
    void add_whole_piece_token(Bytes token);

    // Leaves no seam before this character, which has three bytes.
    void forbid_before(char32_t code) { tails_before_.as<uint64_t>()[code] = ~uint64_t{0}; }

    void split(Pieces& pieces) const override;

    // This stage offers no cuts, since the stage before it always finds one sooner.
    Cut judge_cut(Neighbours&) const override { return Cut::kUnsafe; }

private:
    static constexpr unsigned kPairBits = 20;

    void set_seam_starts(Bytes text, const BlockMasks* masks, Bits starts) const;

    // Hashes two characters' bytes as they lie, and ignores the two bytes after them.
    static uint64_t pair_bit(const uint8_t* pair) {
        return load<uint64_t>(pair) * (kGoldenRatio << 16) >> (64 - kPairBits);
    }

    // A hashed bitmap of (left character, right character), for merges that hold most of both.
    Pages pairs_;
    // For all other merges: by right character, a mask of the left character's last six bits.
    Pages tails_before_;
    uint64_t tails_before_any_ = 0;
};

}  // namespace tokmill
