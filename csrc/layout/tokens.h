// Tokens with their spans, words and names. An Encoding is made of ranges of these, and never
// copies them, so columns that nobody reads are never computed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace tokmill {

// An immutable sequence of tokens, which encodings and threads share.
class Tokens {
public:
    virtual ~Tokens() = default;

    virtual std::span<const TokenId> ids() const = 0;
    virtual Range span(size_t index) const = 0;
    virtual std::optional<uint32_t> word(size_t index) const = 0;
    virtual std::string_view name(size_t index) const = 0;

    // How many nested Tokens objects this one wraps.
    virtual size_t depth() const { return 0; }
};

using SharedTokens = std::shared_ptr<const Tokens>;

// Tokens as parallel arrays.
struct TokenColumns {
    std::vector<TokenId> ids;
    std::vector<std::string> names;
    std::vector<Range> spans = {};
    std::vector<std::optional<uint32_t>> words = {};
};

// Makes tokens from explicit columns. A short column is filled with empty values.
SharedTokens listed_tokens(TokenColumns columns);

// Returns the same tokens, with the spaces at the ends of each one's name taken out of its span.
// `first` is the token that starts a text, if any does, and may keep a single space.
SharedTokens trimmed(SharedTokens tokens, std::optional<size_t> first, bool spares_first_space);

// Returns the same tokens, with their spans further on.
SharedTokens shifted(SharedTokens tokens, size_t distance);

}  // namespace tokmill
