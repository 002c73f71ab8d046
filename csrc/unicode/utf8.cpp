#include "unicode/utf8.h"

namespace tokmill {
namespace {

constexpr size_t kChunkSize = 128;
constexpr size_t kLookBack = 3;

// Whether each byte may follow the three before it. There is no branch, so compilers vectorise it.
bool continues_validly(const uint8_t* chunk) {
    const uint8_t* const bytes = chunk - kLookBack;
    uint8_t any = 0;
    for (size_t i = 0; i < kChunkSize; ++i) any |= bytes[i] | chunk[i];
    if (any < 0x80) return true;

    uint8_t is_wrong = 0;
    for (size_t i = 0; i < kChunkSize; ++i) {
        const uint8_t byte = bytes[i + 3], previous = bytes[i + 2];
        const auto all = [](auto... truths) { return static_cast<uint8_t>((... & truths)); };
        const auto any_of = [](auto... truths) { return static_cast<uint8_t>((... | truths)); };
        const uint8_t is_inside = any_of(previous >= 0xC0, bytes[i + 1] >= 0xE0, bytes[i] >= 0xF0);
        const uint8_t is_overlong =
            any_of((byte & 0xFE) == 0xC0, all(previous == 0xE0, byte < 0xA0),
                   all(previous == 0xF0, byte < 0x90));
        const uint8_t is_no_char = any_of(all(previous == 0xED, byte >= 0xA0), byte >= 0xF5,
                                          all(previous == 0xF4, byte >= 0x90));
        is_wrong |= any_of(is_inside ^ all(is_continuation(byte)), is_overlong, is_no_char);
    }
    return is_wrong == 0;
}

// Goes on from `at` by whole characters, until it reaches `end` or one that is invalid.
size_t skip_valid_chars(Bytes text, size_t at, size_t end) {
    while (at < end) {
        if (at + 8 <= end && (load<uint64_t>(&text[at]) & 0x8080808080808080) == 0) {
            at += 8;
            continue;
        }
        const Char next = decode_utf8(text, at);
        if (next.code == kInvalidChar) break;
        at += next.size;
    }
    return at;
}

}  // namespace

size_t valid_utf8_prefix(Bytes text) {
    if (text.size() < 2 * kChunkSize) return skip_valid_chars(text, 0, text.size());
    size_t at = skip_valid_chars(text, 0, kLookBack);
    if (at < kLookBack) return at;
    while (at + kChunkSize <= text.size() && continues_validly(&text[at])) at += kChunkSize;

    // The last character may go on past the chunks, so it is read again.
    --at;
    while (is_continuation(text[at])) --at;
    return skip_valid_chars(text, at, text.size());
}

}  // namespace tokmill
