// A vocabulary with superwords, taken apart so that its words can be cached.
//
// Its pieces are whole clauses, which never repeat. But its merges fall in two: early ones within
// words, and late ones, from the first that joins a word to the next. If no early merge needs a
// late token, then none can follow a late merge. So the early merges run to their end first, and
// the places that they never cross are seams for that step. The late merges then join its tokens.
#pragma once

#include "bpe/late_merger.h"
#include "bpe/model.h"

namespace tokmill {

// A vocabulary's early merges, as a model with its seams, and its late merges.
class TwoSteps {
public:
    // Returns null where two steps would be wrong, or no faster.
    static std::unique_ptr<const TwoSteps> of(const BpeModel& model, const TokenList& tokens);

    TwoSteps(const TokenList& tokens, std::span<const Merge> merges, size_t early_count);

    // A token's length in bytes.
    size_t size_of(TokenId id) const { return sizes_[id]; }

    const BpeModel early;  // it knows the bytes of every token
    const ByteSeams seams;
    const LateMerges late;

private:
    std::vector<uint32_t> sizes_;
};

}  // namespace tokmill
