// Where each token lies in its text, and which word it belongs to, as tokenizers gives them.
#pragma once

#include "model/model.h"
#include "split/splitter.h"
#include "vocab/decoder.h"

namespace tokmill {

// The most characters that a text may have if its spans are wanted.
inline constexpr size_t kMaxSpannedLength = (size_t{1} << 31) - 1;

// How many characters at each end of a token are spaces.
struct Spaces {
    uint32_t leading = 0, trailing = 0;
};

// Where one token lies in its text.
struct TokenSpan {
    uint32_t begin, end;  // the characters that the token covers, in whole or in part
    uint32_t word;        // from 0 in each text. An added token is a word of its own
    Spaces spaces = {};   // if its name is its text
    bool is_added = false, is_named_by_text = false;
};

// Computes a piece's spans from its ids, so the cache serves calls with spans too.
class SpanFinder {
public:
    SpanFinder(const Model& model, Splitter& splitter) : model_(model), splitter_(splitter) {}

    void begin_text(Buffer<TokenSpan>& spans, std::vector<std::string>* texts) {
        spans_ = &spans;
        texts_ = texts;
        words_ = 0;
    }

    // `ids` are those of all the pieces.
    void add_pieces(const PieceList& pieces, std::span<const TokenId> ids, Call& call);
    void add_token(Bytes text);

    void trim() { locator_ = nullptr; }

private:
    static constexpr uint32_t kNotKnown = 0, kMustLocate = 0xFFFF;

    // A token's width at the start of a piece in the low 16 bits, and its width anywhere else in
    // the high 16.
    uint32_t widths_of(TokenId id) {
        const uint32_t known = id < widths_.size() ? widths_[id] : kNotKnown;
        return known != kNotKnown ? known : learn_widths(id);
    }

    uint32_t learn_widths(TokenId id);
    size_t locate(Bytes piece, uint32_t word, std::span<const TokenId> ids, TokenSpan* spans,
                  Call& call);
    TokenSpan span_of(Bytes text, uint32_t word, bool is_named_by_text) const;

    const Model& model_;
    Splitter& splitter_;
    std::unique_ptr<Model::Worker> locator_;
    std::vector<uint32_t> widths_;  // by id
    Buffer<TokenSpan>* spans_ = nullptr;
    std::vector<std::string>* texts_ = nullptr;
    uint32_t words_ = 0;
};

// Counts the spaces at the ends of a token's name, as tokenizers does.
Spaces spaces_of_name(Bytes name);

// Removes those spaces from a span. `is_first` is true for the token that starts a row.
Range without_spaces(Range span, Spaces spaces, bool is_first, bool spares_first_space);

// Takes the spaces at a token's ends out of its span, as the ByteLevel post-processor does.
struct Trimming {
    bool spares_first_space = false;
    // What a token's name looks like, since tokenizers goes by that.
    bool is_byte_level = true;
    bool has_space_symbol = false;

    Range trim(const TokenSpan& span, TokenId id, bool is_first, const Decoder& decoder) const;
};

}  // namespace tokmill
