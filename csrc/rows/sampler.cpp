#include "rows/sampler.h"

#include "base/mapped_file.h"

namespace tokmill {

Sampler::Sampler(std::vector<Rows> sets, Schedule schedule, const RowWriter& writer)
    : sets_(std::move(sets)), schedule_(std::move(schedule)), writer_(writer) {
    if (schedule_.set_count() != sets_.size()) throw InputError("the schedule is for other sets");
}

void Sampler::prefetch(Pick pick) const {
    constexpr uint64_t kMaxTokens = 1024;  // after which the processor has seen the pattern
    const Rows& set = sets_[pick.set];
    set.for_each_segment(pick.row, [&](Segment segment) {
        set.tokens->prefetch(segment.start, std::min(segment.length, kMaxTokens));
    });
}

void Sampler::read_ahead(uint64_t first, size_t rows) const {
    for (size_t i = 0; i < rows; ++i) {
        const Pick pick = schedule_.pick(first + i);
        const Rows& set = sets_[pick.set];
        set.for_each_segment(pick.row, [&](Segment segment) {
            set.tokens->read_ahead(segment.start, segment.length);
            if (set.loss_mask != nullptr) set.loss_mask->read_ahead(segment.start, segment.length);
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

    Pick next = schedule_.pick(first);
    for (size_t i = 0; i < rows; ++i) {
        const Pick pick = std::exchange(next, schedule_.pick(first + i + 1));
        prefetch(next);
        writer_.fill(sets_[pick.set], pick.row, batch, i);
    }

    if (cold) read_ahead(next_first, rows);
    cold_batches_ = disk_faults() != faults ? kBatchesAfterFault : std::max(cold_batches_ - 1, 0);
}

}  // namespace tokmill
