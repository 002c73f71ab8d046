#include "vocab/rank_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/buffer.h"

namespace tokmill {
namespace {

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kPadding = 0x40, kNotBase64 = 0x80;
constexpr std::array<uint8_t, 256> kBase64Values = [] {
    std::array<uint8_t, 256> values{};
    values.fill(kNotBase64);
    values['='] = kPadding;
    for (uint8_t value = 0; value < 64; ++value)
        values[static_cast<uint8_t>(kDigits[value])] = value;
    return values;
}();

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_line_end(char c) { return c == '\n' || c == '\r'; }

// Removes and returns the longest prefix whose characters pass the test.
template <class Test>
std::string_view take_while(std::string_view& text, Test test) {
    const std::string_view taken(text.begin(), std::ranges::find_if_not(text, test));
    text.remove_prefix(taken.size());
    return taken;
}

// Whisper's vocabulary writes its empty token as a lone "=", so extra padding is accepted.
void take_base64(std::string_view& text, Buffer<uint8_t>& out) {
    const auto value_of = [](char c) { return kBase64Values[static_cast<uint8_t>(c)]; };
    out.clear();
    // Four digits make three bytes. The last group may end in one or two of padding.
    while (text.size() >= 4) {
        uint32_t group = 0, others = 0, paddings = 0;
        for (size_t i = 0; i < 4; ++i) {
            const uint32_t value = value_of(text[i]);
            group = group << 6 | value % 64;
            others |= (value == kNotBase64 ? 1U : 0U) << i;
            paddings |= (value == kPadding ? 1U : 0U) << i;
        }
        if (others != 0 || (paddings != 0 && paddings != 0b1000 && paddings != 0b1100)) break;
        uint8_t* const bytes = out.room(3);
        for (size_t i = 0; i < 3; ++i) bytes[i] = static_cast<uint8_t>(group >> (16 - 8 * i));
        out.set_end(bytes + 3 - paddings / 8 - paddings / 4 % 2);
        text.remove_prefix(4);
        if (paddings != 0) break;
    }
    take_while(text, [](char c) { return c == '='; });
}

void append_base64(Bytes token, std::string& out) {
    for (size_t bit = 0; bit < 8 * token.size(); bit += 6) {
        const unsigned first = token[bit / 8];
        const unsigned second = bit / 8 + 1 < token.size() ? token[bit / 8 + 1] : 0;
        out += kDigits[(first << 8 | second) >> (10 - bit % 8) & 63];
    }
    // A line cannot start with nothing, so the empty token is written as in Whisper's vocabulary.
    out.append(token.empty() ? 1 : (3 - token.size() % 3) % 3, '=');
}

bool take_rank(std::string_view& text, TokenId& rank) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), rank);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    return error == std::errc{};
}

}  // namespace

TokenList parse_rank_file(Bytes file) {
    std::string_view rest = to_chars(file);
    if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
    TokenList tokens;
    // Real files have about 17 bytes to a line, for a token of 7. Room that is not used costs
    // nothing.
    tokens.reserve(std::min(file.size() / 12, kMaxTokens), file.size() / 2);
    Buffer<uint8_t> token;
    for (size_t line = 1; !rest.empty(); ++line) {
        const auto error = [&](const char* problem) {
            return InputError("line " + std::to_string(line) + ": " + problem);
        };
        take_while(rest, is_blank);
        if (!rest.empty() && !is_line_end(rest[0])) {
            TokenId rank = 0;
            take_base64(rest, token);
            const bool parsed = !take_while(rest, is_blank).empty() && take_rank(rest, rank);
            take_while(rest, is_blank);
            if (!parsed || !(rest.empty() || is_line_end(rest[0]))) {
                throw error(
                    "expected a token in base64, a space and a rank; the file is cut "
                    "short, or is not a rank file");
            }
            // A last line that lost some digits still parses, but repeats an earlier rank.
            for (size_t index = 0; rest.empty() && index < tokens.size(); ++index) {
                if (tokens.id(index) == rank) throw error("the file is cut short in this rank");
            }
            tokens.add(token.view(), rank);
        }
        rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    }
    return tokens;
}

std::string write_rank_file(const TokenList& tokens) {
    std::vector<size_t> by_rank(tokens.size());
    std::iota(by_rank.begin(), by_rank.end(), 0);
    std::ranges::stable_sort(by_rank, {}, [&](size_t index) { return tokens.id(index); });
    std::string file;
    for (const size_t index : by_rank) {
        append_base64(tokens.bytes(index), file);
        file.append(" ").append(std::to_string(tokens.id(index))).append("\n");
    }
    return file;
}

}  // namespace tokmill
