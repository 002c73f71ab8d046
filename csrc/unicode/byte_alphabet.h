// GPT-2's way of writing each byte as a printable character.
#pragma once

#include <array>

namespace tokmill {

// Visible bytes stand for themselves, and the others are numbered from U+0100.
inline constexpr std::array<char32_t, 256> kCharOfByte = [] {
    std::array<char32_t, 256> chars{};
    char32_t next_hidden = 0x100;
    for (char32_t byte = 0; byte < 256; ++byte) {
        const bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
        chars[byte] = is_visible ? byte : next_hidden++;
    }
    return chars;
}();

}  // namespace tokmill
