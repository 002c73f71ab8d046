// Text to pieces and special tokens, for encoding, counting and training alike.
#pragma once

#include "split/cuts.h"
#include "split/seams.h"
#include "unicode/nfc.h"

namespace tokmill {

// The most text that may pass without a safe cut. Positions within it fit 32 bits.
inline constexpr size_t kMaxUncutSize = size_t{1} << 30;

// A sink gets at most this many pieces at once.
inline constexpr size_t kMaxPiecesAtOnce = 1024;

class PieceSink {
public:
    // Piece i is text[bounds[i]] up to text[bounds[i + 1]]. kReadPadding bytes after it can be
    // read.
    virtual void add_pieces(const uint8_t* text, std::span<const uint32_t> bounds) = 0;
    virtual void add_special(const uint8_t* at, TokenId id) = 0;

protected:
    ~PieceSink() = default;
};

// Holds one thread's scratch space.
class Splitter {
public:
    // With `seams`, pieces are cut further, into fragments that encode independently.
    Splitter(const Pattern& pattern, const SeamFilter* seams) : pattern_(pattern), seams_(seams) {}

    void split(const Text& text, const SpecialRules& specials, PieceSink& sink,
               Interrupt& interrupt);

    // For a sink to call: where `at` was in the UTF-8 form of the text being split.
    size_t source_offset(const uint8_t* at) const;

    // Gives back what a huge input took.
    void trim();

private:
    void split_slice(const Text& slice, const SpecialRules& specials, PieceSink& sink);
    Bytes normalize(Bytes text);
    void split_ordinary(Bytes text, PieceSink& sink);
    void split_by_grammar(Bytes text, PieceSink& sink);
    void split_by_foreign(Bytes text, PieceSink& sink);

    const Pattern& pattern_;
    const SeamFilter* seams_;

    // Text is copied here, between padding: one byte for a prefix space, and kReadPadding after.
    Buffer<uint8_t> slice_;
    Buffer<uint8_t> normalized_;
    Buffer<BlockMasks> masks_;
    Buffer<uint64_t> starts_;

    Interrupt* interrupt_ = nullptr;  // for the length of one call
    size_t slice_offset_ = 0;
    size_t normalized_offset_ = 0;  // in the slice, of what `normalized_` was made from
    std::vector<Rewrite> rewrites_;
};

}  // namespace tokmill
