#include "encode/piece_cache.h"

namespace tokmill {
namespace {

constexpr size_t kFirstBuckets = size_t{1} << 11, kMaxBuckets = size_t{1} << 19, kGrowth = 4;

using Slot = PieceCache::Slot;

PieceKey key_in(const Slot& slot) {
    return {slot.key.low, slot.key.high & ~(PieceCache::kCountMask | PieceCache::kSpilled)};
}

// A piece's slots in the order that they fill: its home's, then those of the home's twin.
Slot& nth_slot(const PieceCache::Index& index, const PieceKey& key, size_t n) {
    return index.buckets[(key.hash(index.seed) & index.mask) ^ (n / 2)].slots[n % 2];
}

constexpr size_t kWays = 4;

}  // namespace

PieceCache::PieceCache() { allocate(kFirstBuckets); }

void PieceCache::allocate(size_t buckets) {
    memory_ = Pages(buckets * sizeof(Bucket));
    index_ = {memory_.as<Bucket>(), kProcessSeed, buckets - 1};
    used_slots_ = 0;
    grow_above_ = buckets < kMaxBuckets ? buckets : ~size_t{0};
}

void PieceCache::renew() {
    const size_t buckets = index_.mask + 1;
    if (spill_.size() > kMaxSpill) {
        std::fill_n(index_.buckets, buckets, Bucket{});
        used_slots_ = 0;
        return spill_.clear();
    }
    Pages old;
    std::swap(old, memory_);
    try {
        allocate(buckets * kGrowth);
    } catch (const std::bad_alloc&) {
        std::swap(old, memory_);
        grow_above_ = ~size_t{0};
        return;
    }
    for (const Slot& slot : std::span(old.as<const Slot>(), 2 * buckets)) {
        if (slot.key.high != 0) place(slot);
    }
}

void PieceCache::place(const Slot& slot) {
    const PieceKey key = key_in(slot);
    for (size_t n = 0; n < kWays; ++n) {
        if (Slot& candidate = nth_slot(index_, key, n); candidate.key.high == 0) {
            candidate = slot;
            ++used_slots_;
            return;
        }
    }
    // The first slot keeps the earliest piece, which is likely the commonest.
    nth_slot(index_, key, 1) = slot;
}

bool PieceCache::find(const PieceKey& key, Bytes piece, Buffer<TokenId>& out) const {
    for (size_t n = 0; n < kWays; ++n) {
        const Slot& slot = nth_slot(index_, key, n);
        if (slot.key.high == 0) return false;
        if (key_in(slot) != key) continue;
        if ((slot.key.high & kSpilled) == 0) {
            TokenId* end = out.room(kInlineIds);
            std::memcpy(end, slot.ids, sizeof slot.ids);
            out.set_end(end + ((slot.key.high & kCountMask) >> kCountShift));
            return true;
        }
        const std::span ids(spill_.data() + slot.ids[0], slot.ids[1]);
        if (piece.size() > kMaxShortPiece &&
            (slot.ids[2] != piece.size() ||
             std::memcmp(ids.data() + ids.size(), piece.data(), piece.size()) != 0)) {
            continue;
        }
        out.append(ids);
        return true;
    }
    return false;
}

void PieceCache::add(const PieceKey& key, Bytes piece, std::span<const TokenId> ids) {
    Slot slot{key, {}};
    const bool is_long = piece.size() > kMaxShortPiece;
    if (!is_long && ids.size() <= kInlineIds) {
        slot.key.high |= uint64_t{ids.size()} << kCountShift;
        for (size_t i = 0; i < kInlineIds; ++i) slot.ids[i] = ids[std::min(i, ids.size() - 1)];
        return place(slot);
    }
    slot.key.high |= kSpilled;
    slot.ids[0] = static_cast<uint32_t>(spill_.size());
    slot.ids[1] = static_cast<uint32_t>(ids.size());
    slot.ids[2] = static_cast<uint32_t>(piece.size());
    spill_.append(ids);
    if (is_long) {
        const size_t items = piece.size() / sizeof(TokenId) + 1;
        TokenId* end = spill_.room(items);
        std::memcpy(end, piece.data(), piece.size());
        spill_.set_end(end + items);
    }
    place(slot);
}

}  // namespace tokmill
