// Hugging Face's Metaspace, the other way round: the space symbol becomes a space, as it does in
// the stored tokens. With no space symbol, this is ByteLevel's prefix space.
#pragma once

#include <string>

#include "pretokenize/pieces.h"

namespace tokmill {

class Metaspace final : public PreTokenizer {
public:
    // Which pieces get a space before them, unless they start with one.
    enum Prefix : uint8_t { kEachPiece, kFirstOfDocument, kNoPiece };

    struct Options {
        char32_t space_symbol = ' ';
        Prefix prefix = kEachPiece;
        bool splits = false;  // a piece starts at each space
        // Whether this is the first pre-tokenizer. It then sees one piece, and knows whether a cut
        // began it.
        bool is_first = false;
    };

    explicit Metaspace(const Options& options)
        : options_(options), space_symbol_(to_utf8(options.space_symbol)) {}

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return options_.prefix == kNoPiece ? 1 : 2; }
    bool must_come_first() const override { return options_.is_first; }
    bool needs_alignments() const override { return options_.prefix == kFirstOfDocument; }
    bool keeps_whole() const override { return !options_.splits; }

private:
    size_t next_space_symbol(Bytes text, size_t from) const;
    size_t end_of_prefixed_pieces(Pieces& pieces) const;
    bool starts_with_space(Bytes text) const;
    void rewrite(Pieces& pieces) const;

    Options options_;
    std::string space_symbol_;
};

}  // namespace tokmill
