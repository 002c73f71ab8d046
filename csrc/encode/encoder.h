// One thread's encoder: a splitter, a piece cache and a worker of the model.
#pragma once

#include "bpe/two_steps.h"
#include "encode/spans.h"
#include "model/piece_cache.h"

namespace tokmill {

class Encoder final : PieceSink, Call {
public:
    // `two_steps` are the model's, or null.
    Encoder(const Model& model, const Pipeline& pipeline, const TwoSteps* two_steps);

    // Appends the text's ids to `ids`.
    void encode(const Slice& slice, const AddedTokens& added, Interrupt& interrupt);

    // The same, and appends each token's span. Throws InputError past kMaxSpannedLength.
    // `texts` gets the text of each token that is named by its text.
    void encode(const Text& text, const AddedTokens& added, Interrupt& interrupt,
                Buffer<TokenSpan>& spans, std::vector<std::string>* texts = nullptr);

    // Encodes one of many texts in a row. One text has too few new pieces to fill a batch for the
    // model, so they wait for those of the next. `ids` has holes until finish_texts(), and may only
    // be added to.
    void add_text(const Slice& slice, const AddedTokens& added, Interrupt& interrupt);
    void end_text() { text_ends_.push_back(ids.size()); }

    // Calls use(end) with the place in `ids` where each text ends.
    template <class Use>
    void finish_texts(Use use) {
        encode_misses();
        for (const size_t end : text_ends_.view()) use(end);
        text_ends_.clear();
    }

    // Appends the ids of one piece.
    void encode_piece(Bytes piece, Interrupt& interrupt);

    // Empties `ids`, and frees the extra memory that a huge input needed.
    void reset();

    Buffer<TokenId> ids;

private:
    void add_pieces(const PieceList& list) override;
    void add_token(Bytes text, TokenId id) override;
    bool allows(TokenId special) override;
    Bytes word_up_to(Bytes piece) override;
    void look_up(const PieceList& list);
    void add_in_two_steps(const PieceList& list);
    void look_up_fragments(const PieceList& list, size_t first, size_t last);
    void encode_uncached(Bytes piece);
    void settle_if_needed(Bytes piece);
    void look_up_long(Bytes piece);
    void look_up_slow_path(PieceCache::Bucket& home, const PieceKey& key, Bytes piece);
    void run(const Slice& slice, const AddedTokens& added, Interrupt& call_interrupt,
             Keeping keeping);

    // A short piece that the cache lacks. These wait to go to the model together.
    struct Miss {
        PieceKey key;
        PieceCache::Bucket* home;
        uint8_t bytes[kMaxBatchedPieceSize];
        size_t size;
        size_t position;  // in `ids`, of the hole that is left for this piece's ids
        size_t text;      // how many texts had ended before it
    };

    void encode_misses();
    void move_text_ends(std::span<const Miss> misses, const uint8_t* distinct_of);
    void fill_holes(std::span<const Miss> misses, const uint8_t* distinct_of);
    std::span<const TokenId> ids_of(size_t distinct) const {
        return {missed_ids_.data() + distinct_offsets_[distinct],
                missed_ids_.data() + distinct_offsets_[distinct + 1]};
    }

    const TwoSteps* two_steps_;
    LateMerger late_merger_;
    Splitter splitter_;
    PieceCache cache_;
    std::unique_ptr<Model::Worker> worker_;  // with two steps, for the first
    bool takes_batches_, has_seams_;
    SpanFinder span_finder_;
    Miss misses_[kMaxBatchedPieces];
    size_t miss_count_ = 0;
    Buffer<size_t> text_ends_;

    // How far look_up() prefetches. A rare piece's bucket comes from main memory, which takes as
    // long as about a hundred hits. Past a list's end lie old offsets, which are only prefetched.
    static constexpr size_t kAhead = 128;
    uint32_t homes_[kMaxPiecesAtOnce + kAhead + 1] = {};

    // Scratch space for encode_misses(), indexed by distinct piece. As local variables, these would
    // be cleared for each line of text.
    Bytes distinct_pieces_[kMaxBatchedPieces];
    uint8_t distinct_by_hash_[256] = {};  // entries may be stale, so each is checked
    Buffer<TokenId> missed_ids_;
    size_t distinct_offsets_[kMaxBatchedPieces + 1] = {};  // in `missed_ids_`

    bool has_seen_long_text_ = false;  // since reset()

    // These are set for the duration of one call.
    const AddedTokens* added_ = nullptr;
    bool finds_spans_ = false;

    // Whether the model has met a special token. Its result then depends on the call, and is not
    // cached.
    bool has_met_special_ = false;
};

}  // namespace tokmill
