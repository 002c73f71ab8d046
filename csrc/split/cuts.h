// Safe cuts: places where a text can be cut in two without changing its ids. They let a long text
// be shared among threads, processed in cache-sized slices, and streamed from a file.
#pragma once

#include "split/added_tokens.h"
#include "split/pipeline.h"

namespace tokmill {

// Finds the safe cuts of a text, for one pipeline and one set of added tokens.
class CutFinder {
public:
    CutFinder(const Pipeline& pipeline, const AddedTokens& added, Interrupt& interrupt,
              Keeping keeping = Keeping::kIds)
        : pipeline_(pipeline), added_(added), interrupt_(interrupt), keeping_(keeping) {}

    // The first safe cut at or after `from`, or the text's length.
    size_t next(const Text& text, size_t from) const;

    // The last cut that is safe whatever follows the text, or 0.
    size_t last(const Text& text, size_t at_most = SIZE_MAX) const;

private:
    // How much text on each side of a cut decides whether it is safe.
    size_t reach() const;
    bool is_safe(const Text& text, size_t at, Neighbours neighbours,
                 Neighbours& last_refused) const;
    bool disturbs(const AddedTokenSet& set, const Text& text, size_t at, bool normalized) const;

    const Pipeline& pipeline_;
    const AddedTokens& added_;
    Interrupt& interrupt_;
    Keeping keeping_;
};

}  // namespace tokmill
