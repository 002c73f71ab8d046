// From ids to the bytes of a text, by the rules that a model has beyond each token's own bytes.
#pragma once

#include "base/interrupt.h"
#include "vocab/token_bytes.h"

namespace tokmill {

// A model's decoding rules.
struct DecodeRules {
    // What is taken from the start of a text, to undo the space that encoding put there.
    enum Strip : uint8_t { kNothing, kOneSpace, kSpacesOfFirstToken };

    Strip strip = kNothing;
    std::vector<TokenId> special_ids;
    std::vector<TokenId> byte_ids;           // those of byte fallback
    std::vector<TokenId> literal_space_ids;  // their spaces are literal, and not stripped
    std::unordered_map<TokenId, std::string> text_overrides;  // decoded in place of the bytes

    // WordPiece's decoder, which puts a space before each token that lacks this prefix.
    std::optional<std::string> word_prefix = {};
    bool cleans_up = false;  // it leaves no space before ".", "n't" and their like
};

// Thrown when an id to decode belongs to no token.
struct UnknownId : std::exception {
    explicit UnknownId(TokenId unknown) : id(unknown) {}
    TokenId id;
};

// Decodes ids to bytes by a model's DecodeRules.
class Decoder {
public:
    struct Options {
        bool skip_unknown = false;
        bool skip_special = false;
        bool starts_text = true;
        // A run of byte tokens that is not UTF-8 becomes a U+FFFD for each, as in tokenizers.
        bool replaces_broken_runs = false;
    };

    Decoder(const TokenBytes& token_bytes, DecodeRules rules);

    const TokenBytes& token_bytes() const { return token_bytes_; }
    bool is_special(TokenId id) const;
    std::pair<TokenId, TokenId> range_of_special_ids() const;  // the lowest and the highest
    bool is_byte_token(TokenId id) const;
    bool has_byte_tokens() const { return !rules_.byte_ids.empty(); }

    // Whether any token alone decodes to other bytes than its own.
    bool changes_tokens() const { return !rules_.text_overrides.empty() || rules_.word_prefix; }

    // Returns the text, which lies in `out`. `ids` loses those that are skipped. Throws UnknownId.
    Bytes decode(Buffer<TokenId>& ids, const Options& options, Buffer<uint8_t>& out,
                 Interrupt& interrupt) const;

private:
    void append(std::span<const TokenId> ids, bool skip_unknown, Buffer<uint8_t>& out,
                Interrupt& interrupt) const;
    void append_one_by_one(std::span<const TokenId> ids, const Options& options,
                           Buffer<uint8_t>& out) const;
    void append_words(std::span<const TokenId> ids, std::string_view prefix, bool starts_text,
                      Buffer<uint8_t>& out) const;
    Bytes bytes_of(TokenId id) const;

    const TokenBytes& token_bytes_;
    DecodeRules rules_;  // with its lists sorted
};

}  // namespace tokmill
