// Splitting at white space, which is dropped. For BERT, each punctuation mark is a piece too.
#pragma once

#include "pretokenize/metaspace.h"

namespace tokmill {

class WordSplit final : public PreTokenizer {
public:
    explicit WordSplit(bool isolates_punctuation);

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;

private:
    enum Kind : uint8_t { kInWord, kSpace, kPunctuation };

    Kind kind_of(char32_t code) const;

    bool isolates_punctuation_;
    std::vector<Kind> kinds_;                  // of the code points of up to three bytes
    std::array<bool, 256> may_start_break_{};  // by a character's first byte
};

// A split at white space, and then a Metaspace that puts a space before each word. Most words have
// one already, so this does both with next to no rewriting.
class SpacedWords final : public PreTokenizer {
public:
    explicit SpacedWords(char32_t space_symbol)
        : space_symbol_(to_utf8(space_symbol)),
          metaspace_({.space_symbol = space_symbol, .splits = true}) {}

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return metaspace_.growth(); }
    bool must_come_first() const override { return true; }

private:
    std::string space_symbol_;

    // These two handle text with space symbols of its own, or with white space beyond ASCII.
    WordSplit words_{/*isolates_punctuation=*/false};
    Metaspace metaspace_;
};

}  // namespace tokmill
