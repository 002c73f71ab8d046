// The split patterns that run without a regex engine.
#pragma once

#include "pretokenize/pieces.h"

namespace tokmill {

struct Grammar {
    enum Family : uint8_t { kGpt2, kCl100k, kO200k };

    Family family = kGpt2;
    // The most digits in a piece, from 1 to 3. For GPT-2, 0 is the usual pattern and 1 isolates
    // each digit before the pattern runs.
    uint8_t max_digits = 0;
    // The alternative \s++$: white space that ends the text is one piece, line breaks and all.
    bool whole_trailing_space = false;
};

class GrammarSplit final : public PreTokenizer {
public:
    // Throws InputError if the family has no such parameters.
    explicit GrammarSplit(Grammar grammar);

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    bool must_come_first() const override { return true; }

private:
    Grammar grammar_;
};

// Whether a text can be cut between two characters and split as two texts, with the same pieces
// under every grammar. docs/how-it-works.md has the argument.
bool is_safe_cut(char32_t left, char32_t right);

// The size of the contraction ('s, 'll, ...) at `at`, or 0.
size_t contraction_size(Bytes text, size_t at, bool any_case);

// Where the o200k piece that starts at `at` ends, found one character at a time.
size_t o200k_piece_end(const Grammar& grammar, Bytes text, size_t at);

}  // namespace tokmill
