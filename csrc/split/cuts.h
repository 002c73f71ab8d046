// Safe cuts: places where a text can be cut in two without changing its ids. They let a long text
// be shared among threads, processed in cache-sized slices, and streamed from a file.
#pragma once

#include <vector>

#include "base/interrupt.h"
#include "split/pattern.h"
#include "split/specials.h"
#include "unicode/text.h"

namespace tokmill {

class CutFinder {
public:
    CutFinder(const Pattern& pattern, const SpecialRules& specials, Interrupt& interrupt)
        : pattern_(pattern), specials_(specials), interrupt_(interrupt) {}

    // The first safe cut at or after `from`, or the text's length.
    size_t next(const Text& text, size_t from) const;

    // The last cut that is safe whatever follows the text, or 0.
    size_t last(const Text& text) const;

private:
    // How much text on each side of a cut decides whether it is safe.
    size_t reach() const;
    bool is_safe(const Text& text, size_t at, char32_t left, char32_t right) const;

    const Pattern& pattern_;
    const SpecialRules& specials_;
    Interrupt& interrupt_;
};

// Texts shared out among tasks of about equal size.
struct WorkPlan {
    struct Part {
        Text text;
        size_t document;
        bool starts_document, ends_document;
    };

    WorkPlan(std::span<const Text> texts, const CutFinder& cuts);

    size_t tasks() const { return task_starts.size() - 1; }
    std::span<const Part> parts_of(size_t task) const {
        return std::span(parts).subspan(task_starts[task],
                                        task_starts[task + 1] - task_starts[task]);
    }

    std::vector<Part> parts;
    std::vector<size_t> task_starts{0};
};

}  // namespace tokmill
