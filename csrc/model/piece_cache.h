// Remembers the ids of pieces. In English, 97 pieces in 100 have been seen before, and 95 are
// short and have few ids, so such a piece's key and ids share one cache line with nothing to chase.
//
// The cache starts at 128 KB and never passes 56 MB. A piece has two possible slots; when both
// are taken, one is replaced. So colliding text can cause misses, but never a long search.
#pragma once

#include "base/buffer.h"
#include "base/pages.h"
#include "base/piece_key.h"

namespace tokmill {

// A two-way set-associative cache from a piece to its ids.
class PieceCache {
public:
    static constexpr size_t kInlineIds = 4;
    static constexpr size_t kMaxPieceSize = 512;

    // The spare bits of a slot's key hold its number of ids, or kSpilled.
    static constexpr unsigned kCountShift = 56;
    static constexpr uint64_t kCountMask = uint64_t{7} << kCountShift;
    static constexpr uint64_t kSpilled = uint64_t{8} << kCountShift;

    // One cached piece.
    struct Slot {
        PieceKey key;
        TokenId ids[kInlineIds];  // if spilled: where the ids are, how many, and the piece's size
    };

    // The two slots that a piece may be in, which fill one cache line.
    struct alignas(64) Bucket {
        Slot slots[2];
    };

    // What a hot loop needs, by value so that it stays in registers. Valid until renew().
    struct Index {
        Bucket* buckets;
        QuickHash hash;
        unsigned shift;

        Bucket* home(const PieceKey& key) const { return buckets + (hash(key) >> shift); }
    };

    PieceCache();

    const Index& index() const { return index_; }

    // Whether it is time for renew(), which grows the cache or empties it.
    bool is_crowded() const { return additions_ > grow_above_ || spill_.size() > kMaxSpill; }
    void renew();

    // Returns the key for a piece that is too long to be its own key.
    static PieceKey long_key(Bytes piece) { return {hash_long_piece(piece, kProcessSeed), 1}; }

    // Appends the piece's ids, if they are known, and moves it to its bucket's first slot.
    bool find(Bucket& home, const PieceKey& key, Bytes piece, Buffer<TokenId>& out);
    void add(Bucket& home, const PieceKey& key, Bytes piece, std::span<const TokenId> ids);

private:
    static constexpr size_t kMaxSpill = size_t{3} << 20;  // items

    void allocate(size_t buckets);
    void place(Bucket& home, const Slot& slot);

    Pages memory_;
    Index index_{};
    size_t additions_ = 0, grow_above_ = 0;
    Buffer<TokenId> spill_;  // the ids that fit no slot, then the bytes if the piece is long
};

}  // namespace tokmill
