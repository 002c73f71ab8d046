#include "rows/sampler.h"

#include "base/mapped_file.h"

namespace tokmill {

Sampler::Sampler(std::vector<Rows> stores, RowPicker picker, const RowWriter& writer)
    : stores_(std::move(stores)), picker_(std::move(picker)), writer_(writer) {
    if (picker_.store_count() != stores_.size()) throw InputError("the picker is for other stores");
}

void Sampler::prefetch(Pick pick) const {
    constexpr uint64_t kMaxTokens = 1024;  // after which the processor has seen the pattern
    const Rows& store = stores_[pick.store];
    store.for_each_segment(pick.row, [&](Segment segment) {
        store.tokens->prefetch(segment.start, std::min(segment.length, kMaxTokens));
    });
}

void Sampler::read_ahead(uint64_t first, size_t rows) const {
    for (size_t i = 0; i < rows; ++i) {
        const Pick pick = picker_.pick(first + i);
        const Rows& store = stores_[pick.store];
        store.for_each_segment(pick.row, [&](Segment segment) {
            store.tokens->read_ahead(segment.start, segment.length);
            if (store.loss_mask != nullptr)
                store.loss_mask->read_ahead(segment.start, segment.length);
        });
    }
}

void Sampler::fill(uint64_t first, size_t rows, uint64_t next_first, const Batch& batch) const {
    // A system call for each row would double the cost of a batch that is already in memory, so
    // reading ahead is on only while the disk has lately been needed.
    constexpr int kBatchesAfterFault = 16;
    const uint64_t faults = disk_faults();
    const bool cold = cold_batches_ > 0;
    if (cold) read_ahead(first, rows);

    Pick next = picker_.pick(first);
    for (size_t i = 0; i < rows; ++i) {
        const Pick pick = std::exchange(next, picker_.pick(first + i + 1));
        prefetch(next);
        writer_.fill(stores_[pick.store], pick.row, batch, i);
    }

    if (cold) read_ahead(next_first, rows);
    cold_batches_ = disk_faults() != faults ? kBatchesAfterFault : std::max(cold_batches_ - 1, 0);
}

}  // namespace tokmill
