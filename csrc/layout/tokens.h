// Tokens with their spans, words and names. An Encoding is made of ranges of these, and never
// copies them, so what nobody asks for is never worked out.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace tokmill {

// It never changes, so encodings and threads share it.
class Tokens {
public:
    virtual ~Tokens() = default;

    virtual std::span<const TokenId> ids() const = 0;
    virtual Range span(size_t index) const = 0;
    virtual std::optional<uint32_t> word(size_t index) const = 0;
    virtual std::string_view name(size_t index) const = 0;

    // How many others it is made from, each inside the next.
    virtual size_t depth() const { return 0; }
};

using SharedTokens = std::shared_ptr<const Tokens>;

struct TokenColumns {
    std::vector<TokenId> ids;
    std::vector<std::string> names;
    std::vector<Range> spans = {};
    std::vector<std::optional<uint32_t>> words = {};
};

// Tokens that are given outright. Where a column is short, the rest of the tokens have nothing.
SharedTokens listed_tokens(TokenColumns columns);

// The same tokens, with the spaces at the ends of each one's name taken out of its span. `first` is
// the token that starts a text, if any does, and may keep a single space.
SharedTokens trimmed(SharedTokens tokens, std::optional<size_t> first, bool spares_first_space);

// The same tokens, with their spans further on.
SharedTokens shifted(SharedTokens tokens, size_t distance);

}  // namespace tokmill
