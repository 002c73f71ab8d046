// Sample numbers to batches: the picker picks rows, and they are read ahead and filled.
#pragma once

#include <atomic>

#include "rows/order.h"
#include "rows/row_writer.h"

namespace tokmill {

// Fills batches with the rows that a RowPicker picks.
class Sampler {
public:
    Sampler(std::vector<Rows> stores, RowPicker picker, const RowWriter& writer);

    const RowWriter& writer() const { return writer_; }

    // Fills `rows` rows from sample `first` on. The next call is expected to start at `next_first`.
    void fill(uint64_t first, size_t rows, uint64_t next_first, const Batch& batch) const;

private:
    void prefetch(Pick pick) const;
    void read_ahead(uint64_t first, size_t rows) const;

    std::vector<Rows> stores_;
    RowPicker picker_;
    RowWriter writer_;
    mutable std::atomic<int> cold_batches_ = 1;
};

}  // namespace tokmill
