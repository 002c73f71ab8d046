// Documents shared out among tasks of about equal size, for threads to take.
#pragma once

#include "split/cuts.h"

namespace tokmill {

// The texts of one call.
struct Documents {
    std::span<const Text> texts;
    bool first_follows_cut = false;  // it is the rest of a document that an earlier call began
};

// A document, or a range of one between safe cuts.
struct Slice {
    Text text;
    bool starts_document = true;
    bool ends_document = true;
};

// The slices of some documents, grouped into tasks.
struct WorkPlan {
    WorkPlan(const Documents& documents, const CutFinder& cuts);

    // Leaves each document whole, where only about its first `length` characters will be read.
    WorkPlan(const Documents& documents, size_t length);

    size_t tasks() const { return task_starts.size() - 1; }
    std::span<const Slice> slices_of(size_t task) const {
        const size_t first = task_starts[task];
        return std::span(slices).subspan(first, task_starts[task + 1] - first);
    }

    std::vector<Slice> slices;
    std::vector<size_t> task_starts{0};

private:
    void add(const Slice& slice, size_t length);
    void finish(const Documents& documents);

    size_t task_length_ = 0;
};

}  // namespace tokmill
