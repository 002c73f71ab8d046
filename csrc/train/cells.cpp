#include "train/cells.h"

#include "base/parallel.h"

namespace tokmill {
namespace {

// Each cell makes at most three positions in all, and those are counted in 32 bits.
constexpr size_t kMaxCells = 1'400'000'000;

constexpr uint64_t kHeavy = 1 << Cell::kWeightBits;
constexpr Cell kGapCell{kGap, 0, kNoPair};

}  // namespace

// What one thread has laid out and not yet appended. Threads do not share its cache lines.
struct alignas(128) Cells::Batch {
    template <class Items, class TokenOf>
    void add(Items items, TokenOf token_of, uint64_t count) {
        if (items.size() < 2) return;
        total_weight = add_counts(total_weight, count, items.size() - 1);
        Cell cell{0, 0, kNoPair};
        if (count < kHeavy) {
            cell.weight = count % kHeavy;
        } else {
            heavy_weights.insert(heavy_weights.end(), items.size() + 1, count);
        }
        Cell* end = cells.room(items.size() + 1);
        for (const auto item : items) {
            cell.token = token_of(item);
            *end++ = cell;
        }
        *end++ = kGapCell;
        cells.set_end(end);
    }

    Buffer<Cell> cells;
    std::vector<uint64_t> heavy_weights;
    uint64_t total_weight = 0;
};

Cells::Cells(const PieceTable& pieces, uint64_t min_count, BaseEncoder& base_encoder,
             size_t threads, Interrupt& interrupt)
    : capacity_(std::min(pieces.bound_on_bytes() + 1, kMaxCells)),
      memory_(Pages::reserve(capacity_ * sizeof(Cell))),
      heavy_weights_(Pages::reserve(capacity_ * sizeof(uint64_t))) {
    memory_.commit(0, sizeof(Cell));
    data()[0] = kGapCell;
    std::vector<Batch> batches(threads);
    const TokenId* const byte_ids = base_encoder.byte_ids();
    for (const bool heavy : {true, false}) {
        run_tasks(pieces.sections(), threads, interrupt, [&](size_t thread, size_t section) {
            Batch& batch = batches[thread];
            pieces.for_each_in(section, [&](Bytes piece, uint64_t count) {
                if ((count >= kHeavy) != heavy || count < min_count) return;
                if (byte_ids != nullptr) {
                    batch.add(piece, [byte_ids](uint8_t byte) { return byte_ids[byte]; }, count);
                } else {
                    batch.add(base_encoder.encode(thread, piece, interrupt), std::identity(),
                              count);
                }
            });
            append(batch);
        });
    }
    for (const Batch& batch : batches) {
        total_weight_ = add_counts(total_weight_, batch.total_weight, 1);
    }
}

// Batches are appended in any order. No merge depends on that order.
void Cells::append(Batch& batch) {
    const size_t at = size_.fetch_add(batch.cells.size());
    if (at + batch.cells.size() > capacity_) {
        throw InputError(
            "the distinct pieces are over the limit of 1.4 GB; raise `min_piece_count`");
    }
    memory_.commit(at * sizeof(Cell), batch.cells.size() * sizeof(Cell));
    heavy_weights_.commit(at * sizeof(uint64_t), batch.heavy_weights.size() * sizeof(uint64_t));
    std::ranges::copy(batch.cells.view(), data() + at);
    std::ranges::copy(batch.heavy_weights, heavy_weights_.as<uint64_t>() + at);
    batch.cells.clear_and_trim();
    batch.heavy_weights.clear();
}

}  // namespace tokmill
