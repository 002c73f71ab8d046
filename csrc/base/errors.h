// What the core throws. The bindings turn each into its Python counterpart.
#pragma once

#include <stdexcept>
#include <string>

namespace tokmill {

// The caller's data or arguments are wrong.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The text holds a special token that the call forbids. what() is that token.
struct DisallowedSpecial : std::runtime_error {
    explicit DisallowedSpecial(const std::string& text) : std::runtime_error(text), token(text) {}
    std::string token;
};

}  // namespace tokmill
