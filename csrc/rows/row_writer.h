// From a row's segments to the numbers that a model takes.
#pragma once

#include "rows/rows.h"

namespace tokmill {

// The target that torch's cross-entropy ignores.
inline constexpr int64_t kIgnoredTarget = -100;

// With the segments "abc" and "de", and "." for padding or an ignored target:
//
//            inputs   targets  layout
//   kShifted ab       bc       (it takes one segment, and has no layout)
//   kPacked  abcde..  .bc.e..  0120101  positions, in which the padding is a segment too
//   kPadded  abc....  .bc....  1110000  an attention mask
enum class Form : uint8_t { kShifted, kPacked, kPadded };

// The output arrays of a batch, each of whole rows.
struct Batch {
    int64_t *inputs, *targets, *layout;
};

// Writes rows into a batch, in one Form and padded to one length.
struct RowWriter {
    // Writes `row` as the batch's row `batch_row`.
    void fill(const Rows& rows, uint64_t row, const Batch& batch, size_t batch_row) const;

    Form form;
    size_t length;
    int64_t pad_id;
};

}  // namespace tokmill
