// The rows of one store. A row is a list of segments: one window, or some whole documents.
#pragma once

#include "base/errors.h"
#include "rows/packing.h"

namespace tokmill {

// Rows that are windows of one size over the token stream.
struct Windows {
    uint64_t size = 0, stride = 0;
    std::span<const int64_t> starts = {};  // replaces the stride if not empty
};

// A store's tokens, and how they are divided into rows.
struct Rows {
    const TokenStream* tokens = nullptr;
    const TokenStream* loss_mask = nullptr;  // nothing is learned where this is 0
    Windows windows = {};
    const Packing* packing = nullptr;  // replaces the windows

    template <class Visit>
    void for_each_segment(uint64_t row, Visit visit) const {
        if (packing == nullptr && windows.starts.empty())
            return visit(Segment{row * windows.stride, windows.size});
        if (row >= (packing == nullptr ? windows.starts.size() : packing->rows()))
            throw InputError("there is no row " + std::to_string(row));
        if (packing != nullptr) return packing->for_each_segment(row, visit);
        visit(Segment{static_cast<uint64_t>(windows.starts[row]), windows.size});
    }
};

}  // namespace tokmill
