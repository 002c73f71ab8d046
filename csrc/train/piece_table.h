// How often each distinct piece occurs. Memory follows the distinct pieces, not the text.
#pragma once

#include <map>

#include "base/errors.h"
#include "base/pages.h"
#include "base/piece_key.h"
#include "split/splitter.h"

namespace tokmill {

// Returns total + count * times. Throws InputError if that does not fit.
inline uint64_t add_counts(uint64_t total, uint64_t count, uint64_t times) {
    const Product product = multiply_wide(count, times);
    if (product.high != 0 || total + product.low < total) {
        throw InputError("the counts do not fit 64 bits");
    }
    return total + product.low;
}

// An open-addressed hash table from a piece to its count.
class PieceTable final : public PieceSink {
public:
    PieceTable() { allocate(kSectionSize); }

    void add_pieces(const PieceList& pieces) override;
    void add_token(Bytes, TokenId) override {}
    void add(Bytes piece, uint64_t count);

    // Adds each of the other's pieces, with its count multiplied.
    void add_table(const PieceTable& other, uint64_t times, Interrupt& interrupt);

    size_t size() const { return used_; }

    // The bytes of all the text that was counted.
    uint64_t total_bytes(Interrupt& interrupt) const;

    // How often each character, or each byte, occurs in the pieces that have at least `min_count`.
    std::map<std::string, uint64_t> count_units(bool are_chars, uint64_t min_count,
                                                Interrupt& interrupt) const;

    // More than the distinct pieces' bytes, with one to spare for each.
    size_t bound_on_bytes() const { return used_ * sizeof(PieceKey) + long_pieces_.size(); }

    // Calls visit(piece, count) for each piece in a section, so that threads can share the table.
    size_t sections() const { return (mask_ + 1) / kSectionSize; }
    template <class Visit>
    void for_each_in(size_t section, Visit visit) const {
        for_each_slot_in(section, [&](const Slot& slot) { visit(piece_in(slot), slot.count); });
    }

    template <class Visit>
    void for_each(Visit visit, Interrupt& interrupt) const {
        for (size_t section = 0; section < sections(); ++section) {
            for_each_in(section, visit);
            interrupt.check();
        }
    }

private:
    static constexpr size_t kSectionSize = 1 << 12;

    // A long piece's key is its hash, and then its place in `long_pieces_` plus one.
    struct Slot {
        PieceKey key;
        uint64_t count;
    };

    static bool is_long(const Slot& slot) { return slot.key.high >> 60 == 0; }
    Bytes piece_in(const Slot& slot) const {
        if (!is_long(slot)) {
            return {reinterpret_cast<const uint8_t*>(&slot.key), slot.key.high >> 60};
        }
        const uint8_t* record = &long_pieces_[slot.key.high - 1];
        return {record + sizeof(uint32_t), load<uint32_t>(record)};
    }

    static size_t hash_of(const Slot& slot) {
        return is_long(slot) ? slot.key.low : slot.key.hash(kProcessSeed);
    }

    // Going in slot order would fill a smaller table from one end, in one long cluster. An odd
    // stride visits every run of slots once, out of order.
    template <class Visit>
    void for_each_slot_in(size_t section, Visit visit) const {
        constexpr size_t kRun = 64, kRuns = kSectionSize / kRun;
        for (size_t run = section * kRuns; run < (section + 1) * kRuns; ++run) {
            for (const Slot& slot : std::span(slots_ + (run * kGoldenRatio * kRun & mask_), kRun)) {
                if (slot.key.high != 0) visit(slot);
            }
        }
    }

    void allocate(size_t slots);
    void make_room(size_t pieces);
    void grow();
    Slot& find_short(const PieceKey& key);
    Slot& find_long(Bytes piece);

    Pages memory_;
    Slot* slots_ = nullptr;
    size_t mask_ = 0, used_ = 0;
    Buffer<uint8_t> long_pieces_;  // each after its 32-bit size
};

}  // namespace tokmill
