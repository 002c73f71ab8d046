// Whole documents, laid into rows of a fixed length.
//
// Rows are shared by best fit, decreasing: longest first, each segment goes to the fullest row that
// has room for it. Lengths are bounded, so the sort counts and the search reads a bit set, and the
// time is linear. Saved loader states rely on the result never changing.
#pragma once

#include "base/interrupt.h"
#include "rows/token_stream.h"

namespace tokmill {

inline constexpr uint32_t kMaxPackedLength = 1 << 24;

// A range of a token stream.
struct Segment {
    uint64_t start, length;
};

// A shard's number of tokens, and where its documents end.
struct ShardIndex {
    uint64_t tokens;
    std::span<const int64_t> ends;  // of its documents, from its own start
};

// What to do with a document that is longer than a row. kOverlap splits so that each segment begins
// with the last token of the one before.
enum class TooLong : uint8_t { kTruncate, kSplit, kOverlap, kSkip };

// How documents are laid into rows.
struct PackingOptions {
    uint32_t length;
    TooLong too_long;
    bool shares_rows;  // or else each segment has a row to itself
    // No row is shared across the start of these shards. So a store that grew keeps its old rows.
    std::vector<size_t> appended_at = {};
};

// Statistics of a Packing.
struct PackingCounts {
    uint64_t truncated = 0, split = 0, skipped = 0;  // documents
    uint64_t tokens = 0;                             // that are in some row
    uint64_t too_long = 0, longest = 0;              // documents, and tokens
};

// The assignment of a store's segments to rows.
class Packing {
public:
    // With a mask, a segment that has nothing to learn is left out.
    Packing(std::span<const ShardIndex> shards, const TokenStream* loss_mask,
            const PackingOptions& options, Interrupt& interrupt);

    // One row, whose segments lie end to end from the start of a stream.
    explicit Packing(std::vector<uint32_t> lengths);

    size_t rows() const { return members_.empty() ? lengths_.size() : row_starts_.size() - 1; }
    PackingCounts counts() const { return counts_; }

    // Rows are in the order of their first segments, and a row's segments in the stream's order.
    template <class Visit>
    void for_each_segment(size_t row, Visit visit) const {
        if (members_.empty()) return visit(segment(row));
        for (size_t i = row_starts_[row]; i < row_starts_[row + 1]; ++i)
            visit(segment(members_[i]));
    }

private:
    Segment segment(size_t index) const { return {starts_[index], lengths_[index]}; }
    void add_document(Segment document, const TokenStream* loss_mask,
                      const PackingOptions& options);
    // `ends` divides the segments into runs, which are packed one by one.
    void share_rows(uint32_t length, std::span<const size_t> ends, Interrupt& interrupt);

    std::vector<uint64_t> starts_;
    std::vector<uint32_t> lengths_;
    std::vector<uint32_t> members_, row_starts_;  // segments by row; empty if rows are not shared
    PackingCounts counts_;
};

}  // namespace tokmill
