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
    void merge_misses();
    void run(const Text& text, const SpecialRules& specials, Interrupt& interrupt,
             std::vector<size_t>* starts);

    // A short piece that the cache lacks. These wait to be merged together.
    struct Miss {
        PieceKey key;
        uint8_t bytes[ShortMerger::kMaxSize];
        size_t size;
        size_t position;  // in `ids`, where its own belong
    };

    const Vocabulary& vocabulary_;
    Splitter splitter_;
    PieceCache cache_;
    Merger merger_;
    Miss misses_[ShortMerger::kLanes];
    size_t miss_count_ = 0;
    Buffer<TokenId> missed_ids_;

    // For the length of one call.
    Interrupt* interrupt_ = nullptr;
    std::vector<size_t>* starts_ = nullptr;
};

}  // namespace tokmill
