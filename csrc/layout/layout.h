// From the tokens of a text or a pair to a model's input: truncation, special tokens and padding.
#pragma once

#include "layout/encoding.h"

namespace tokmill {

// A place in a template: some special tokens, or else one of the texts.
struct Slot {
    SharedTokens special;
    size_t text = 0;
    uint32_t type_id = 0;
};

// One of tokenizers' post-processors.
struct Processor {
    enum Kind : uint8_t { kByteLevel, kBert, kRoberta, kTemplate };

    Kind kind = kByteLevel;
    bool trims_offsets = false, spares_first_space = false;
    SharedTokens opening, closing;   // BERT's and RoBERTa's
    std::vector<Slot> single, pair;  // a template's
};

// Null means no post-processor. tokenizers then numbers the texts differently than with an empty
// list.
using Processors = std::shared_ptr<const std::vector<Processor>>;

size_t count_special_tokens(const Processors& processors, bool is_pair);

// The settings of tokenizers' enable_truncation.
struct Truncation {
    enum Strategy : uint8_t { kLongestFirst, kOnlyFirst, kOnlySecond };

    size_t max_length = 0, stride = 0;
    Strategy strategy = kLongestFirst;
    Side side = Side::kRight;
};

// The settings of tokenizers' enable_padding.
struct Padding {
    std::optional<size_t> length;  // or else that of the batch's longest row
    size_t multiple = 0;
    PadToken pad_with;
};

// A tokenizer's post-processors, truncation and padding, which together turn tokens into a row.
struct Layout {
    // Does all but the padding. Throws TruncationError.
    Encoding join(Encoding first, std::optional<Encoding> second, bool adds_special_tokens,
                  bool keeps_overflow) const;

    // Pads a row of a batch whose longest has that length.
    void pad(Encoding& encoding, size_t longest) const;

    // Returns how many leading tokens of a single text can affect the kept row, or nothing if there
    // is no such limit.
    std::optional<size_t> tokens_needed(bool adds_special_tokens) const;

    Processors processors;
    std::optional<Truncation> truncation;
    std::optional<Padding> padding;
};

}  // namespace tokmill
