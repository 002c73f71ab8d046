// Encodes many texts, or one long one, on several threads. The result never depends on the number
// of threads.
#pragma once

#include "base/result_memory.h"
#include "encode/engine.h"

namespace tokmill {

// The options of one call that encodes many texts.
struct BatchOptions {
    size_t threads = 1;
    size_t id_size = sizeof(TokenId);  // 2, 4 or 8 bytes; the caller makes sure that the ids fit
    std::vector<TokenId> before_each = {}, after_each = {};
    std::optional<uint32_t> max_ids = {};  // per text, besides those; encoding stops there
};

// The ids of all the texts, end to end.
struct FlatIds {
    ResultMemory ids;
    std::vector<int64_t> offsets;  // text i has the ids from offsets[i] up to offsets[i + 1]

    // Returns one text's ids. The ids must be 4 bytes each.
    std::span<const TokenId> row(size_t text) const {
        return {ids.as<TokenId>() + offsets[text], ids.as<TokenId>() + offsets[text + 1]};
    }
};

FlatIds encode_batch(const Engine& engine, const Documents& documents, const AddedTokens& added,
                     const BatchOptions& options, Interrupt& interrupt);

// FlatIds, with each token's span and word. The tokens put around each text have the word -1 and
// the span (0, 0).
struct FlatSpans {
    FlatIds flat;
    ResultMemory spans, words;  // of 32-bit numbers: two for each id, and one
};

// Each text goes whole to one thread. `options` has no `max_ids`.
FlatSpans encode_batch_with_spans(const Engine& engine, const Documents& documents,
                                  const AddedTokens& added, const BatchOptions& options,
                                  const std::optional<Trimming>& trimming, Interrupt& interrupt);

// Returns how many ids each text has.
std::vector<int64_t> count_batch(const Engine& engine, const Documents& documents,
                                 const AddedTokens& added, size_t threads, Interrupt& interrupt);

}  // namespace tokmill
