// The second of two steps: merging that starts from tokens, of which few neighbours merge at all.
#pragma once

#include "base/buffer.h"
#include "base/interrupt.h"
#include "bpe/pair_table.h"
#include "vocab/merge_list.h"

namespace tokmill {

// The table of late merges, looked up by a pair of token ids.
class LateMerges {
public:
    // `merges` are in order of priority. Every id must be below kNoMerge.
    explicit LateMerges(std::span<const Merge> merges);

    // Returns the pair's priority, where lower goes first, or kNoMerge if the two do not merge.
    Symbol priority(TokenId left, TokenId right) const { return pairs_.find_any(left, right); }

    TokenId result(Symbol priority) const { return results_[priority - kFirstPriority]; }

private:
    static constexpr Symbol kFirstPriority = 1;  // a PairTable cannot hold 0

    PairTable pairs_;
    std::vector<TokenId> results_;
};

// Applies the late merges to a piece's tokens. It holds one thread's scratch space.
class LateMerger {
public:
    // Merges one piece's ids, overwriting them. Writes the result at `out`, which may overlap them
    // from below, and returns its end.
    TokenId* merge(const LateMerges& merges, std::span<TokenId> ids, TokenId* out,
                   Interrupt& interrupt);

    // Frees the extra memory that a huge piece needed.
    void trim();

private:
    TokenId* merge_by_heap(const LateMerges& merges, std::span<TokenId> ids, TokenId* out,
                           Interrupt& interrupt);

    // A token's node in the linked list of a long piece.
    struct Link {
        uint32_t previous, next;
        Symbol priority;  // of this token and the next
    };

    Buffer<Link> links_;
    Buffer<uint64_t> queue_;  // a heap of priority << 32 | position; some are stale
};

}  // namespace tokmill
