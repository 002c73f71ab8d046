#include "train/piece_table.h"

#include "unicode/utf8.h"

namespace tokmill {

void PieceTable::allocate(size_t slots) {
    memory_ = Pages(slots * sizeof(Slot));
    slots_ = memory_.as<Slot>();
    mask_ = slots - 1;
}

void PieceTable::make_room(size_t pieces) {
    while ((used_ + pieces) * 4 > mask_ * 3) grow();
}

void PieceTable::grow() {
    PieceTable larger;
    larger.allocate(2 * (mask_ + 1));
    for (const Slot& slot : std::span(slots_, mask_ + 1)) {
        if (slot.key.high == 0) continue;
        size_t at = hash_of(slot);
        while (larger.slots_[at & larger.mask_].key.high != 0) ++at;
        larger.slots_[at & larger.mask_] = slot;
    }
    memory_ = std::move(larger.memory_);
    slots_ = larger.slots_;
    mask_ = larger.mask_;
}

PieceTable::Slot& PieceTable::find_short(const PieceKey& key) {
    for (size_t at = key.hash(kProcessSeed);; ++at) {
        Slot& slot = slots_[at & mask_];
        if (slot.key == key) return slot;
        if (slot.key.high != 0) continue;
        slot.key = key;
        ++used_;
        return slot;
    }
}

PieceTable::Slot& PieceTable::find_long(Bytes piece) {
    const uint64_t hash = hash_long_piece(piece, kProcessSeed);
    for (size_t at = hash;; ++at) {
        Slot& slot = slots_[at & mask_];
        if (slot.key.high == 0) {
            const PieceKey key{hash, long_pieces_.size() + 1};
            const auto size = static_cast<uint32_t>(piece.size());
            long_pieces_.append({reinterpret_cast<const uint8_t*>(&size), sizeof size});
            long_pieces_.append(piece);
            slot.key = key;
            ++used_;
            return slot;
        }
        if (slot.key.low == hash && to_chars(piece_in(slot)) == to_chars(piece)) return slot;
    }
}

// Every key is made first, so that a piece's slot can start loading well before it is visited.
void PieceTable::add_pieces(const PieceList& pieces) {
    constexpr size_t kAhead = 96;
    const size_t count = pieces.count;
    make_room(count);
    const HashSeed seed = kProcessSeed;
    Slot* const slots = slots_;
    const size_t mask = mask_;
    PieceKey keys[kMaxPiecesAtOnce + kKeysAtOnce];
    uint32_t weak_hashes[kMaxPiecesAtOnce + kKeysAtOnce];  // text could be made to collide in these
    kernel().make_keys(pieces, {}, 0, keys, weak_hashes);

    Slot* homes[kMaxPiecesAtOnce];
    const auto find_home = [&](size_t i) {
        homes[i] = slots + (keys[i].hash(seed) & mask);
        prefetch(homes[i]);
        prefetch(&homes[i]->count);
    };
    for (size_t i = 0; i < std::min(count, kAhead); ++i) find_home(i);
    for (size_t i = 0; i < count; ++i) {
        if (i + kAhead < count) find_home(i + kAhead);
        Slot& home = *homes[i];
        if (home.key == keys[i]) [[likely]] {
            ++home.count;
        } else if (keys[i] == kLongPieceKey) {
            ++find_long(pieces[i]).count;
        } else {
            // The commoner piece gets the home. No slot between the two is empty, so both are
            // found.
            Slot& slot = find_short(keys[i]);
            ++slot.count;
            if (slot.count > 2 * home.count) std::swap(slot, home);
        }
    }
}

void PieceTable::add(Bytes piece, uint64_t count) {
    if (piece.empty() || count == 0) return;
    if (piece.size() > kMaxUncutSize) throw InputError("a piece is over the limit of 1 GiB");
    make_room(1);
    uint8_t padded[sizeof(PieceKey)] = {};
    std::memcpy(padded, piece.data(), std::min(piece.size(), kMaxShortPiece));
    Slot& slot =
        piece.size() > kMaxShortPiece ? find_long(piece) : find_short(key_of(padded, piece.size()));
    slot.count = add_counts(slot.count, count, 1);
}

void PieceTable::add_table(const PieceTable& other, uint64_t times, Interrupt& interrupt) {
    std::vector<const Slot*> section;
    for (size_t index = 0; index < other.sections(); ++index) {
        section.clear();
        other.for_each_slot_in(index, [&](const Slot& slot) { section.push_back(&slot); });
        make_room(section.size());
        for (const Slot* slot : section) prefetch(slots_ + (hash_of(*slot) & mask_));
        for (const Slot* slot : section) {
            Slot& sum = is_long(*slot) ? find_long(other.piece_in(*slot)) : find_short(slot->key);
            sum.count = add_counts(sum.count, slot->count, times);
        }
        interrupt.check();
    }
}

uint64_t PieceTable::total_bytes(Interrupt& interrupt) const {
    uint64_t total = 0;
    for_each([&](Bytes piece, uint64_t count) { total = add_counts(total, count, piece.size()); },
             interrupt);
    return total;
}

std::map<std::string, uint64_t> PieceTable::count_units(bool are_chars, uint64_t min_count,
                                                        Interrupt& interrupt) const {
    std::vector<uint64_t> by_code(are_chars ? kInvalidChar + 1 : 256);
    const auto count_in = [&](Bytes piece, uint64_t count) {
        for (size_t at = 0; count >= min_count && at < piece.size();) {
            const Char unit = are_chars ? decode_utf8(piece, at) : Char{piece[at], 1};
            by_code[unit.code] = add_counts(by_code[unit.code], count, 1);
            at += unit.size;
        }
    };
    for_each(count_in, interrupt);

    std::map<std::string, uint64_t> counts;
    for (char32_t code = 0; code < by_code.size() && code != kInvalidChar; ++code) {
        if (by_code[code] == 0) continue;
        counts[are_chars ? to_utf8(code) : std::string(1, static_cast<char>(code))] = by_code[code];
    }
    return counts;
}

}  // namespace tokmill
