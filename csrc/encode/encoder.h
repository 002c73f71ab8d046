// One thread's encoder: a splitter, a piece cache and a merger.
#pragma once

#include "encode/piece_cache.h"
#include "split/splitter.h"
#include "vocab/vocabulary.h"

namespace tokmill {

class Encoder final : PieceSink {
public:
    Encoder(const Vocabulary& vocabulary, const Pattern& pattern);

    // Appends the text's ids to `ids`.
    void encode(const Text& text, const SpecialRules& specials, Interrupt& interrupt);

    // The same, and appends where each token starts: the position of the character that holds its
    // first byte.
    void encode(const Text& text, const SpecialRules& specials, Interrupt& interrupt,
                std::vector<size_t>& starts);

    // Appends the ids of one piece.
    void encode_piece(Bytes piece, Interrupt& interrupt);

    // Empties `ids`, and gives back what a huge input took.
    void reset();

    Buffer<TokenId> ids;

private:
    void add_pieces(const uint8_t* text, std::span<const uint32_t> bounds) override;
    void add_special(const uint8_t* at, TokenId id) override;
    void add_slowly(Bytes piece);

    const Vocabulary& vocabulary_;
    Splitter splitter_;
    PieceCache cache_;
    Merger merger_;

    // For the length of one call.
    Interrupt* interrupt_ = nullptr;
    std::vector<size_t>* starts_ = nullptr;
};

}  // namespace tokmill
