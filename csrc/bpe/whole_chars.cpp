#include "bpe/whole_chars.h"

namespace tokmill {
namespace {

bool is_start_of_char(Bytes token) {
    const size_t full_size = token[0] < 0xC0 ? 1 : token[0] < 0xE0 ? 2 : 3;
    return token.size() < full_size;
}

bool is_end_of_char(Bytes token) {
    return token.size() <= 2 && std::ranges::all_of(token, is_continuation);
}

// The character that the bytes are, or kInvalidChar.
char32_t as_char(Bytes token) {
    const Char first = decode_utf8(token, 0);
    return first.size == token.size() ? first.code : kInvalidChar;
}

}  // namespace

WholeChars::WholeChars()
    : symbols_(kChars * sizeof(Symbol)), splitting_merges_(sizeof(Symbol) << 16) {}

void WholeChars::add_merge(Side left, Side right, Symbol merged) {
    for (const Side& side : {left, right}) {
        if (side.symbol < merged) continue;
        if (const char32_t code = as_char(side.bytes); code < kChars)
            symbols_.as<Symbol>()[code] = 0;
    }

    if (is_end_of_char(left.bytes) || is_start_of_char(right.bytes)) {
        const uint8_t two[] = {left.bytes.back(), right.bytes.front()};
        Symbol& splitting_merge = splitting_merges_.as<Symbol>()[load<uint16_t>(two)];
        splitting_merge = std::max(splitting_merge, kNoMerge - merged);
    }

    const size_t size = left.bytes.size() + right.bytes.size();
    if (size > 3 || std::max(left.symbol, right.symbol) > merged) return;
    uint8_t joined[3] = {};
    std::ranges::copy(right.bytes, std::ranges::copy(left.bytes, joined).out);
    if (const char32_t code = as_char({joined, size}); code < kChars) {
        symbols_.as<Symbol>()[code] = merged;
    }
}

}  // namespace tokmill
