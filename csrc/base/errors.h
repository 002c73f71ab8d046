// What the core throws. The bindings turn each into its Python counterpart.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/types.h"

namespace tokmill {

// The caller's data or arguments are wrong.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A token id is negative or too large.
struct IdOutOfRange : InputError {
    using InputError::InputError;
};

// Texts cannot be cut as was asked. Python gets a plain Exception, as it does from tokenizers.
struct TruncationError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The text holds a special token that the call forbids. what() is that token.
struct DisallowedSpecial : std::runtime_error {
    explicit DisallowedSpecial(const std::string& text) : std::runtime_error(text), token(text) {}
    std::string token;
};

// Quotes a token's first bytes for an error message.
inline std::string quoted(Bytes token) {
    constexpr size_t kShown = 40;
    constexpr std::string_view kHex = "0123456789abcdef";
    std::string text = "'";
    for (const uint8_t byte : token.first(std::min(token.size(), kShown))) {
        if (byte >= ' ' && byte <= '~' && byte != '\\') {
            text += static_cast<char>(byte);
        } else {
            text += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
        }
    }
    return text + (token.size() > kShown ? "'..." : "'");
}

}  // namespace tokmill
