#include "normalize/each_char.h"

#include "unicode/byte_alphabet.h"
#include "unicode/tokenizers_chars.h"

namespace tokmill {

Bytes EachChar::normalize(Bytes text, Follows, TextVersions& versions) const {
    Draft draft(versions, text);
    table_.rewrite(text, 0, draft);
    return draft.finish();
}

std::string lower_cased(char32_t code) {
    const std::string_view lower = tokenizers::lower_case(code);
    return lower.empty() ? to_utf8(code) : std::string(lower);
}

std::string without_accent(char32_t code) {
    return tokenizers::is_combining_mark(code) ? "" : to_utf8(code);
}

std::string cleaned_for_nmt(char32_t code) {
    constexpr std::u32string_view kSpaces =
        U"\t\n\f\r\x1680\x200B\x200C\x200D\x200E\x200F\x2028\x2029\x2581\xFEFF\xFFFD";
    if (kSpaces.find(code) != std::u32string_view::npos) return " ";
    const bool is_dropped =
        (code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F;
    return is_dropped ? "" : to_utf8(code);
}

std::string as_printable_bytes(char32_t code) {
    std::string printable;
    for (const char byte : to_utf8(code))
        printable += to_utf8(kCharOfByte[static_cast<uint8_t>(byte)]);
    return printable;
}

}  // namespace tokmill
