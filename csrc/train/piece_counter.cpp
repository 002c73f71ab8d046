#include "train/piece_counter.h"

#include "base/errors.h"
#include "base/parallel.h"

namespace tokmill {

void PieceTable::allocate(size_t slots) {
    memory_ = Pages(slots * sizeof(Slot));
    slots_ = memory_.as<Slot>();
    mask_ = slots - 1;
}

void PieceTable::make_room(size_t pieces) {
    if ((used_ + pieces) * 4 <= mask_ * 3) return;
    PieceTable larger;
    larger.allocate(2 * (mask_ + 1));
    for (const Slot& slot : std::span(slots_, mask_ + 1)) {
        if (slot.key.high == 0) continue;
        size_t at = is_long(slot) ? slot.key.low : slot.key.hash(kProcessSeed);
        while (larger.slots_[at & larger.mask_].key.high != 0) ++at;
        larger.slots_[at & larger.mask_] = slot;
    }
    memory_ = std::move(larger.memory_);
    slots_ = larger.slots_;
    mask_ = larger.mask_;
}

Bytes PieceTable::piece_in(const Slot& slot) const {
    if (!is_long(slot)) return {reinterpret_cast<const uint8_t*>(&slot.key), slot.key.high >> 60};
    const uint8_t* record = &long_pieces_[slot.key.high - 1];
    return {record + sizeof(uint32_t), load<uint32_t>(record)};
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

// One loop starts loading every slot, and a second visits them.
void PieceTable::add_pieces(const PieceList& pieces) {
    const size_t count = pieces.count;
    make_room(count);
    const HashSeed seed = kProcessSeed;
    Slot* const slots = slots_;
    const size_t mask = mask_;
    PieceKey keys[kMaxPiecesAtOnce];
    Slot* homes[kMaxPiecesAtOnce];
    for (size_t i = 0; i < count; ++i) {
        keys[i] = key_of(pieces[i].data(), pieces[i].size());
        homes[i] = slots + (keys[i].hash(seed) & mask);
        prefetch(homes[i]);
        prefetch(&homes[i]->count);
    }
    for (size_t i = 0; i < count; ++i) {
        if (homes[i]->key == keys[i]) [[likely]] {
            ++homes[i]->count;
        } else if (keys[i] == kLongPieceKey) {
            ++find_long(pieces[i]).count;
        } else {
            ++find_short(keys[i]).count;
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
    if (slot.count + count < count) throw InputError("a piece's count does not fit 64 bits");
    slot.count += count;
}

void PieceTable::for_each(const std::function<void(Bytes, uint64_t)>& visit,
                          Interrupt& interrupt) const {
    // Going in slot order would fill a smaller table from one end, in one long cluster. An odd
    // stride visits every run of slots once, out of order.
    constexpr size_t kRun = 64;
    for (size_t run = 0; run <= mask_ / kRun; ++run) {
        for (const Slot& slot : std::span(slots_ + (run * kGoldenRatio * kRun & mask_), kRun)) {
            if (slot.key.high != 0) visit(piece_in(slot), slot.count);
        }
        if (run % 1024 == 0) interrupt.check();
    }
}

PieceCounter::PieceCounter(Pipeline pipeline, AddedTokens added, size_t threads)
    : pipeline_(std::move(pipeline)),
      added_(std::move(added)),
      tables_(pipeline_.usable_threads(std::max<size_t>(threads, 1))) {}

void PieceCounter::add_texts(const Documents& documents, Interrupt& interrupt) {
    count(tables_, documents, interrupt);
}

void PieceCounter::add_texts_to(size_t table, const Documents& documents, Interrupt& interrupt) {
    count({&tables_.at(table), 1}, documents, interrupt);
}

void PieceCounter::count(std::span<PieceTable> tables, const Documents& documents,
                         Interrupt& interrupt) const {
    const WorkPlan plan(documents, CutFinder(pipeline_, added_, interrupt));
    std::vector<Splitter> splitters;
    while (splitters.size() < tables.size()) splitters.emplace_back(pipeline_);
    run_tasks(plan.tasks(), tables.size(), interrupt, [&](size_t thread, size_t task) {
        for (const Slice& slice : plan.slices_of(task)) {
            splitters[thread].split(slice, added_, tables[thread], interrupt);
        }
    });
}

PieceTable PieceCounter::take(Interrupt& interrupt) {
    PieceTable total = std::exchange(tables_[0], {});
    for (PieceTable& table : tables_) {
        std::exchange(table, {}).for_each(
            [&](Bytes piece, uint64_t count) { total.add(piece, count); }, interrupt);
    }
    return total;
}

}  // namespace tokmill
