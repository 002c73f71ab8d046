// The big families of split patterns, which run on bit masks, 64 bytes at a time.
// python/tokmill/_patterns/grammars.py writes out the pattern that each choice stands for.
#pragma once

#include "pretokenize/pieces.h"

namespace tokmill {

// A family of split patterns, with the parameters that choose one pattern from it.
struct Grammar {
    enum Family : uint8_t { kGpt2, kCl100k, kO200k, kDeepSeek };

    Family family = kGpt2;
    // The most digits in a piece, or 0 for any number. In GPT-2's family it can only be 0, or 1,
    // which isolates each digit before the pattern runs.
    uint8_t max_digits = 0;

    // The rest are for the families of cl100k and o200k.
    bool contractions = true;
    bool marks_in_words = false;  // cl100k's only: o200k's words always hold marks
    bool slash_in_tail = false;   // slashes go with the line breaks that follow punctuation
    bool han_apart = false;       // o200k's only: a run of Han is a piece, and no part of a word
    bool whole_trailing_space = false;  // cl100k's only: \s++$, line breaks and all
};

// Splits text by a Grammar.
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

}  // namespace tokmill
