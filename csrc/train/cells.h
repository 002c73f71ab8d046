// The distinct pieces, end to end, with a cell for each token that they start from.
#pragma once

#include "train/base_encoder.h"
#include "train/piece_table.h"

namespace tokmill {

using PairIndex = uint32_t;
inline constexpr PairIndex kNoPair = 0;

// The token of a cell between pieces, or of one that no merge may touch.
inline constexpr TokenId kGap = BaseEncoder::kNoOrdinaryToken;

// One position of the training text, holding one of the tokens that training starts from.
struct Cell {
    static constexpr unsigned kWeightBits = 32 - kSymbolBits;

    TokenId token : kSymbolBits;    // in a token's first cell and its last
    uint32_t weight : kWeightBits;  // the piece's count, or 0 if that does not fit
    PairIndex pair;                 // in a token's last cell: what it forms with the next token
};

// The cells of all the distinct pieces, with a gap between each two.
class Cells {
public:
    // Leaves out the pieces that are rarer than `min_count`. The first and last cells are gaps.
    Cells(const PieceTable& pieces, uint64_t min_count, BaseEncoder& base_encoder, size_t threads,
          Interrupt& interrupt);

    Cell* data() const { return memory_.as<Cell>(); }
    uint32_t size() const { return static_cast<uint32_t>(size_); }

    // The count of the piece that holds this cell.
    uint64_t weight(uint32_t at) const {
        const uint32_t light = data()[at].weight;
        return light != 0 ? light : heavy_weights_.as<uint64_t>()[at];
    }

    // The sum of all pairs' counts, or a little more.
    uint64_t total_weight() const { return total_weight_; }

private:
    struct Batch;
    void append(Batch& batch);

    size_t capacity_;
    Pages memory_;
    Pages heavy_weights_;  // by cell. The few heavy pieces lie first, so little of it is touched
    std::atomic<size_t> size_ = 1;
    uint64_t total_weight_ = 0;
};

}  // namespace tokmill
