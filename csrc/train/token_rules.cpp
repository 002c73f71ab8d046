#include "train/token_rules.h"

#include <algorithm>
#include <array>

#include "unicode/utf8.h"

namespace tokmill {
namespace {

std::string reversed(const std::string& text) { return {text.rbegin(), text.rend()}; }

bool starts_one_of(const std::set<std::string>& texts, const std::string& start) {
    const auto next = texts.lower_bound(start);
    return next != texts.end() && next->starts_with(start);
}

// The token must have at least two bytes, after which any continuation byte will do.
bool is_start_of_char(Bytes token) {
    std::array<uint8_t, 4> completed{0x80, 0x80, 0x80, 0x80};
    if (token.size() >= completed.size()) return false;
    std::ranges::copy(token, completed.begin());
    return decode_utf8(completed, 0).size > token.size();
}

size_t count_words(Bytes token) {
    size_t words = 0;
    bool follows_space = true;
    for (const uint8_t byte : token) {
        const bool is_space = byte == ' ' || (byte >= '\t' && byte <= '\r');
        words += follows_space && !is_space ? 1 : 0;
        follows_space = is_space;
    }
    return words;
}

}  // namespace

void TokenRules::keep_unreachable(const std::string& token) {
    unreachable_.insert(token);
    unreachable_reversed_.insert(reversed(token));
}

bool TokenRules::allows(Bytes left, Bytes right) const {
    if (left.size() + right.size() > std::min(max_size, kMaxTokenSize)) return false;
    const std::string token = std::string(to_chars(left)).append(to_chars(right));
    const Bytes bytes = to_bytes(token);
    if (whole_characters && valid_utf8_prefix(bytes) < bytes.size() && !is_start_of_char(bytes)) {
        return false;
    }
    if (max_words != 0 && count_words(bytes) > max_words) return false;
    return !reserved_.contains(token) && !starts_one_of(unreachable_, token) &&
           !starts_one_of(unreachable_reversed_, reversed(token));
}

}  // namespace tokmill
