// Hugging Face's Metaspace, the other way round: the mark that stands for a space becomes a space,
// as it has in our tokens. With no mark, this is ByteLevel's prefix space.
#pragma once

#include <string>

#include "pretokenize/pieces.h"

namespace tokmill {

class Metaspace final : public PreTokenizer {
public:
    // Which pieces get a space before them, unless they start with one.
    enum Prefix : uint8_t { kEachPiece, kFirstOfDocument, kNoPiece };

    struct Options {
        char32_t mark = ' ';
        Prefix prefix = kEachPiece;
        bool splits = false;  // a piece starts at each space
        // As the first step it has one piece to see to, and knows whether a cut made that one.
        bool is_first = false;
    };

    explicit Metaspace(const Options& options) : options_(options), mark_(to_utf8(options.mark)) {}

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return options_.prefix == kNoPiece ? 1 : 2; }
    bool must_come_first() const override { return options_.is_first; }
    bool needs_origins() const override { return options_.prefix == kFirstOfDocument; }
    bool keeps_whole() const override { return !options_.splits; }

private:
    size_t next_mark(Bytes text, size_t from) const;
    size_t end_of_prefixed_pieces(Pieces& pieces) const;
    bool starts_with_space(Bytes text) const;
    void rewrite(Pieces& pieces) const;

    Options options_;
    std::string mark_;
};

}  // namespace tokmill
