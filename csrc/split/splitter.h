// Text to pieces and added tokens, for encoding, counting and training alike.
#pragma once

#include "split/work_plan.h"

namespace tokmill {

// A sink gets at most this many pieces at once. kReadPadding bytes after each can be read.
inline constexpr size_t kMaxPiecesAtOnce = 1024;

// Receives a text's pieces and added tokens, in order.
class PieceSink {
public:
    virtual void add_pieces(const PieceList& pieces) = 0;
    virtual void add_token(Bytes text, TokenId id) = 0;

protected:
    ~PieceSink() = default;
};

// Runs a pipeline over text, and hands the results to a sink. It holds one thread's scratch space.
class Splitter {
public:
    explicit Splitter(const Pipeline& pipeline) : pipeline_(pipeline) {}

    void split(const Slice& slice, const AddedTokens& added, PieceSink& sink, Interrupt& interrupt,
               Keeping keeping = Keeping::kIds);

    // A sink may call these three if spans and words are kept. A byte came from the character whose
    // index is its alignment plus slice_start(). Word starts go by place in the list's text.
    const uint32_t* alignments(const uint8_t* at) const { return pieces_.versions.alignments(at); }
    size_t slice_start() const { return slice_start_; }
    Bits word_starts() { return pieces_.word_starts(); }

    // Returns a piece with all that comes before it in its word. A sink may call this if word
    // starts are kept.
    Bytes word_up_to(Bytes piece) {
        const Bytes text = pieces_.text();
        const auto begin = static_cast<size_t>(piece.data() - text.data());
        const size_t start = word_starts().test(begin) ? begin : word_starts().previous(begin);
        return text.subspan(start, begin + piece.size() - start);
    }

    // Frees the extra memory that a huge input needed.
    void trim() { pieces_.trim(); }

private:
    void split_small(const Text& text, Follows follows, const AddedTokens& added, PieceSink& sink);
    void deliver_pieces(PieceSink& sink);
    void deliver_undropped(PieceSink& sink);

    // The first occurrence after `done`, from one of `added`'s sets, that is not exempt.
    std::optional<AddedTokenSet::Match> find(Bytes text, size_t done, const AddedTokenSet& set,
                                             const AddedTokens& added) const;

    // Whether the slice has this text within these of its characters.
    bool contains_verbatim(std::string_view text, size_t first, size_t last) const;

    // Hands each occurrence to the sink, and the segments around them to `ordinary`.
    template <class Ordinary>
    void split_at_added_tokens(Bytes text, Follows follows, const AddedTokenSet& set,
                               const AddedTokens& added, PieceSink& sink, Ordinary ordinary);

    const Pipeline& pipeline_;
    Pieces pieces_;
    Text slice_;
    size_t slice_start_ = 0;
    bool keeps_spans_ = false;
};

}  // namespace tokmill
