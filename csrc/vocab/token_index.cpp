#include "vocab/token_index.h"

#include "base/piece_key.h"

namespace tokmill {
namespace {

// The hash reads only the token's own bytes: its start and its end, which may overlap.
uint64_t hash_token(Bytes token) {
    const size_t size = token.size();
    if (size > kMaxShortPiece) return hash_long_piece(token, kProcessSeed);
    const uint8_t* const bytes = token.data();
    PieceKey ends{bytes[0], uint64_t{bytes[size / 2]} << 8 | bytes[size - 1]};
    if (size >= 8) {
        ends = {load<uint64_t>(bytes), load<uint64_t>(bytes + size - 8)};
    } else if (size >= 4) {
        ends = {load<uint32_t>(bytes), load<uint32_t>(bytes + size - 4)};
    }
    return fold_multiply(ends.hash(kProcessSeed) + size, kGoldenRatio);
}

uint32_t slot_hash(Bytes token) { return static_cast<uint32_t>(hash_token(token)) | 1; }

}  // namespace

// Half of the homes stay empty. The spare slots after them could take every token, so a search
// never wraps round, and untouched they cost nothing.
TokenIndex::TokenIndex(const TokenBytes& token_bytes, std::span<const TokenId> ids)
    : token_bytes_(&token_bytes),
      homes_(2 * ids.size() + 1),
      slots_((homes_ + ids.size()) * sizeof(Slot)) {
    constexpr size_t kAtOnce = 64;
    for (size_t first = 0; first < ids.size(); first += kAtOnce) {
        const size_t count = std::min(kAtOnce, ids.size() - first);
        Slot added[kAtOnce];
        for (size_t i = 0; i < count; ++i) {
            added[i] = {slot_hash(token_bytes.at(ids[first + i])), ids[first + i]};
            prefetch(slots_.as<Slot>() + home_of(added[i].hash));
        }
        for (const Slot& each : std::span(added, count)) {
            Slot* slot = slots_.as<Slot>() + home_of(each.hash);
            while (slot->hash != 0) ++slot;
            *slot = each;
        }
    }
}

TokenId TokenIndex::find(Bytes token) const {
    if (token.empty()) return kNoToken;
    const uint32_t hash = slot_hash(token);
    for (const Slot* slot = slots_.as<Slot>() + home_of(hash); slot->hash != 0; ++slot) {
        if (slot->hash == hash && to_chars(token_bytes_->at(slot->id)) == to_chars(token))
            return slot->id;
    }
    return kNoToken;
}

}  // namespace tokmill
