#include "rows/row_writer.h"

#include <algorithm>
#include <numeric>

namespace tokmill {
namespace {

void read_targets(const Rows& rows, uint64_t start, size_t count, int64_t* targets) {
    rows.tokens->widen(start, count, targets);
    if (rows.loss_mask == nullptr) return;
    std::vector<int64_t> mask(count);
    rows.loss_mask->widen(start, count, mask.data());
    for (size_t i = 0; i < count; ++i) targets[i] = mask[i] != 0 ? targets[i] : kIgnoredTarget;
}

void write_layout(Form form, bool is_padding, std::span<int64_t> layout) {
    if (form == Form::kPacked) {
        std::iota(layout.begin(), layout.end(), 0);
    } else {
        std::ranges::fill(layout, is_padding ? 0 : 1);
    }
}

}  // namespace

void RowWriter::fill(const Rows& rows, uint64_t row, const Batch& batch, size_t batch_row) const {
    int64_t* const inputs = batch.inputs + batch_row * length;
    int64_t* const targets = batch.targets + batch_row * length;
    if (form == Form::kShifted) {
        return rows.for_each_segment(row, [&](Segment window) {
            // The last window of a conversation may be short.
            const auto count = static_cast<size_t>(std::min<uint64_t>(window.length - 1, length));
            rows.tokens->widen(window.start, count, inputs);
            read_targets(rows, window.start + 1, count, targets);
            if (count == length) return;
            rows.tokens->widen(window.start + count, 1, inputs + count);
            std::fill(inputs + count + 1, inputs + length, pad_id);
            std::fill(targets + count, targets + length, kIgnoredTarget);
        });
    }
    int64_t* const layout = batch.layout + batch_row * length;
    size_t at = 0;
    rows.for_each_segment(row, [&](Segment segment) {
        if (segment.length == 0 || segment.length > length - at)
            throw InputError("a segment does not fit its row");
        rows.tokens->widen(segment.start, segment.length, inputs + at);
        read_targets(rows, segment.start, segment.length, targets + at);
        targets[at] = kIgnoredTarget;  // or the segment before would learn to predict it
        write_layout(form, /*is_padding=*/false, {layout + at, segment.length});
        at += segment.length;
    });
    std::fill(inputs + at, inputs + length, pad_id);
    std::fill(targets + at, targets + length, kIgnoredTarget);
    write_layout(form, /*is_padding=*/true, {layout + at, length - at});
}

}  // namespace tokmill
