// Texts to ids, with a mask of the tokens that lie in given ranges.
#pragma once

#include "encode/engine.h"

namespace tokmill {

// A text, with the ranges of characters that the mask covers.
struct TextWithRanges {
    Text text;
    std::vector<std::pair<size_t, size_t>> loss_ranges;  // ranges of characters, in order
    std::vector<size_t> exempt;                          // as in AddedTokens
};

// The ids of all the texts, end to end, with a mask entry for each.
struct MaskedIds {
    std::vector<TokenId> ids;
    std::vector<uint8_t> mask;     // 1 for a token that covers any character of a range
    std::vector<int64_t> lengths;  // of each text
};

MaskedIds encode_masked(const Engine& engine, std::span<const TextWithRanges> texts,
                        const AddedTokens& added, size_t threads, Interrupt& interrupt);

}  // namespace tokmill
