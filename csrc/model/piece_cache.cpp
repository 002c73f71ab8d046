#include "model/piece_cache.h"

#include <bit>

#include "model/model.h"

namespace tokmill {
namespace {

constexpr size_t kFirstBuckets = size_t{1} << 11, kGrowth = 4;
constexpr size_t kLargeBuckets = size_t{1} << 17, kMaxBuckets = size_t{1} << 19;

PieceKey key_in(const PieceCache::Slot& slot) {
    return {slot.key.low, slot.key.high & ~(PieceCache::kCountMask | PieceCache::kSpilled)};
}

// Returns a hash with random weights, none of them small.
QuickHash make_hash() {
    QuickHash hash{load<std::array<int16_t, 8>>(kProcessSeed.data())};
    for (int16_t& weight : hash.weights) weight = static_cast<int16_t>((weight & 0x7FFF) | 0x4001);
    return hash;
}

}  // namespace

PieceCache::PieceCache() { allocate(kFirstBuckets); }

void PieceCache::allocate(size_t buckets) {
    memory_ = Pages(buckets * sizeof(Bucket));
    index_ = {memory_.as<Bucket>(), make_hash(),
              32U - static_cast<unsigned>(std::countr_zero(buckets))};
    additions_ = 0;
    // The last size outgrows the CPU's caches and is slow to fault in, so only long jobs get it.
    if (buckets < kLargeBuckets) {
        grow_above_ = buckets;
    } else if (buckets < kMaxBuckets) {
        grow_above_ = 8 * buckets;
    } else {
        grow_above_ = ~size_t{0};
    }
}

void PieceCache::renew() {
    const size_t buckets = size_t{1} << (32 - index_.shift);
    if (spill_.size() > kMaxSpill) {
        std::fill_n(index_.buckets, buckets, Bucket{});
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
        if (slot.key.high != 0) place(*index_.home(key_in(slot)), slot);
    }
}

// Most new pieces never come again, so one takes the first slot only if that is free.
void PieceCache::place(Bucket& home, const Slot& slot) {
    home.slots[home.slots[0].key.high == 0 ? 0 : 1] = slot;
    ++additions_;
}

bool PieceCache::find(Bucket& home, const PieceKey& key, Bytes piece, Buffer<TokenId>& out) {
    Slot* slots = home.slots;
    if (key_in(slots[1]) == key) std::swap(slots[0], slots[1]);
    const Slot& slot = slots[0];
    if (key_in(slot) != key) return false;
    if ((slot.key.high & kSpilled) == 0) {
        TokenId* end = out.room(kInlineIds);
        std::memcpy(end, slot.ids, sizeof slot.ids);
        out.set_end(end + ((slot.key.high & kCountMask) >> kCountShift));
        return true;
    }
    const std::span<const TokenId> ids(spill_.data() + slot.ids[0], slot.ids[1]);
    if (piece.size() > kMaxShortPiece &&
        (slot.ids[2] != piece.size() ||
         std::memcmp(ids.data() + ids.size(), piece.data(), piece.size()) != 0)) {
        return false;
    }
    out.set_end(copy_in_chunks(ids, out.room(ids.size() + kChunk<TokenId>)));
    return true;
}

void PieceCache::add(Bucket& home, const PieceKey& key, Bytes piece, std::span<const TokenId> ids) {
    Slot slot{key, {}};
    const bool is_long = piece.size() > kMaxShortPiece;
    // The hit loop copies a slot's ids unchecked, so it must not find kUnsettled there.
    if (!is_long && ids.size() <= kInlineIds && ids[0] != kUnsettled) {
        slot.key.high |= uint64_t{ids.size()} << kCountShift;
        for (size_t i = 0; i < kInlineIds; ++i) slot.ids[i] = ids[std::min(i, ids.size() - 1)];
        return place(home, slot);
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
    spill_.room(kChunk<TokenId>);  // for find() to read into
    place(home, slot);
}

}  // namespace tokmill
