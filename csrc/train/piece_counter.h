// How often each distinct piece occurs. Memory follows the distinct pieces, not the text.
#pragma once

#include <functional>

#include "base/pages.h"
#include "base/piece_key.h"
#include "split/splitter.h"

namespace tokmill {

// One thread's counts, in an open-addressed table.
class PieceTable final : public PieceSink {
public:
    PieceTable() { allocate(size_t{1} << 12); }

    void add_pieces(const PieceList& pieces) override;
    void add_token(Bytes, TokenId) override {}
    void add(Bytes piece, uint64_t count);

    size_t size() const { return used_; }
    void for_each(const std::function<void(Bytes piece, uint64_t count)>& visit,
                  Interrupt& interrupt) const;

private:
    // A long piece's key is its hash, and then its place in `long_pieces_` plus one.
    struct Slot {
        PieceKey key;
        uint64_t count;
    };

    static bool is_long(const Slot& slot) { return slot.key.high >> 60 == 0; }
    Bytes piece_in(const Slot& slot) const;

    void allocate(size_t slots);
    void make_room(size_t pieces);
    Slot& find_short(const PieceKey& key);
    Slot& find_long(Bytes piece);

    Pages memory_;
    Slot* slots_ = nullptr;
    size_t mask_ = 0, used_ = 0;
    Buffer<uint8_t> long_pieces_;  // each after its 32-bit size
};

class PieceCounter {
public:
    // The allowed added tokens divide the text, and are not counted.
    PieceCounter(Pipeline pipeline, AddedTokens added, size_t threads);

    void add_texts(const Documents& documents, Interrupt& interrupt);

    // Counts on the calling thread, into a table that no other call may be using.
    void add_texts_to(size_t table, const Documents& documents, Interrupt& interrupt);
    size_t tables() const { return tables_.size(); }

    void add_piece(Bytes piece, uint64_t count) { tables_[0].add(piece, count); }

    // Sums the threads' tables, and starts again from nothing.
    PieceTable take(Interrupt& interrupt);

private:
    void count(std::span<PieceTable> tables, const Documents& documents,
               Interrupt& interrupt) const;

    Pipeline pipeline_;
    AddedTokens added_;
    std::vector<PieceTable> tables_;
};

}  // namespace tokmill
