// One thread's encoder: a splitter, a piece cache and a merger.
#pragma once

#include "bpe/model.h"
#include "encode/piece_cache.h"
#include "split/splitter.h"

namespace tokmill {

class Encoder final : PieceSink {
public:
    Encoder(const BpeModel& model, const Pipeline& pipeline);

    // Appends the text's ids to `ids`.
    void encode(const Slice& slice, const AddedTokens& added, Interrupt& interrupt);

    // The same, and appends where each token starts: the position of the character that holds its
    // first byte.
    void encode(const Text& text, const AddedTokens& added, Interrupt& interrupt,
                std::vector<size_t>& starts);

    // Appends the ids of one piece.
    void encode_piece(Bytes piece, Interrupt& interrupt);

    // Empties `ids`, and gives back what a huge input took.
    void reset();

    Buffer<TokenId> ids;

private:
    void add_pieces(const PieceList& list) override;
    void add_token(const uint8_t* at, TokenId id) override;
    void add_slowly(Bytes piece);
    void merge_misses();
    void note_starts(const PieceList& pieces, size_t first_id);
    void run(const Slice& slice, const AddedTokens& added, Interrupt& interrupt,
             std::vector<size_t>* starts);

    // A short piece that the cache lacks. These wait to be merged together.
    struct Miss {
        PieceKey key;
        uint8_t bytes[ShortMerger::kMaxSize];
        size_t size;
        size_t position;  // in `ids`, where its own belong
    };

    const BpeModel& model_;
    Splitter splitter_;
    PieceCache cache_;
    Merger merger_;
    Miss misses_[ShortMerger::kLanes];
    size_t miss_count_ = 0;

    // For merge_misses(). As its locals, they would be cleared for each line of text.
    Bytes lane_pieces_[ShortMerger::kLanes];
    uint8_t lane_by_hash_[256] = {};  // what is left from earlier calls is found out by checking
    Buffer<TokenId> missed_ids_;

    bool has_seen_long_text_ = false;  // since reset()

    // For the length of one call.
    Interrupt* interrupt_ = nullptr;
    std::vector<size_t>* starts_ = nullptr;
};

}  // namespace tokmill
