#include "plain.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "unicode/utf8.h"

namespace tokmill::plain {
namespace {

using Test = std::function<bool(char32_t)>;
constexpr size_t kMany = ~size_t{0};

// `test{least,most}`. With most == 0 it is the look-ahead `(?!test)`.
struct Repeat {
    Test test;
    size_t least = 1, most = 1;
};
using Alternative = std::vector<Repeat>;

std::optional<size_t> match(std::span<const Repeat> steps, Bytes text, size_t at) {
    if (steps.empty()) return at;
    const Repeat& step = steps[0];
    const auto passes = [&](size_t i) {
        return i < text.size() && step.test(decode_utf8(text, i).code);
    };
    if (step.most == 0 && passes(at)) return std::nullopt;
    std::vector<size_t> ends{at};
    while (ends.size() <= step.most && passes(ends.back())) {
        ends.push_back(ends.back() + decode_utf8(text, ends.back()).size);
    }
    for (; ends.size() > step.least; ends.pop_back()) {
        if (const auto end = match(steps.subspan(1), text, ends.back())) return end;
    }
    return std::nullopt;
}

Test any_of(std::u32string chars) {
    return [chars = std::move(chars)](char32_t c) { return chars.find(c) != std::u32string::npos; };
}

Test in(std::vector<CharClass> classes) {
    return [classes = std::move(classes)](char32_t c) {
        return std::ranges::count(classes, class_of(c)) > 0;
    };
}

std::vector<Alternative> contractions(bool any_case) {
    std::vector<Alternative> all;
    for (const std::u32string_view suffix : {U"s", U"t", U"re", U"ve", U"m", U"ll", U"d"}) {
        Alternative& steps = all.emplace_back(1, Repeat{any_of(U"'")});
        for (const char32_t c : suffix) {
            const std::u32string cases{c, c - U'a' + U'A', c == 's' ? U'\u017F' : c};
            steps.push_back({any_of(any_case ? cases : cases.substr(0, 1))});
        }
    }
    return all;
}

std::vector<Alternative> pattern_of(const Grammar& grammar) {
    const Test letter = in({kUpper, kLower, kCaseless}), number = in({kNumber});
    const Test white = in({kWhitespace}), other = in({kOther, kSymbol, kMark}),
               newline = any_of(U"\r\n");
    const Test non_space = std::not_fn(white), anything = [](char32_t) { return true; };
    const Repeat space{any_of(U" "), 0, 1}, blanks{white, 1, kMany};
    const Repeat prefix{[=](char32_t c) { return !newline(c) && !letter(c) && !number(c); }, 0, 1};

    std::vector<Alternative> pattern;
    if (grammar.family == Grammar::kO200k) {
        const Test head = in({kUpper, kCaseless, kMark}), tail = in({kLower, kCaseless, kMark});
        for (const size_t heads : {0U, 1U}) {
            std::vector<Alternative> endings = contractions(true);
            endings.emplace_back();
            for (Alternative& word : endings) {
                word.insert(word.begin(), {prefix, {head, heads, kMany}, {tail, 1 - heads, kMany}});
                pattern.push_back(word);
            }
        }
    } else {
        pattern = contractions(grammar.family == Grammar::kCl100k);
        pattern.push_back({grammar.family == Grammar::kGpt2 ? space : prefix, {letter, 1, kMany}});
    }
    if (grammar.family == Grammar::kGpt2) {
        pattern.push_back({space, {number, 1, kMany}});
        pattern.push_back({space, {other, 1, kMany}});
    } else {
        const Test after = any_of(grammar.slash_in_tail ? U"\r\n/" : U"\r\n");
        pattern.push_back({{number, 1, grammar.max_digits}});
        pattern.push_back({space, {other, 1, kMany}, {after, 0, kMany}});
        if (grammar.whole_trailing_space) pattern.push_back({blanks, {anything, 0, 0}});
        pattern.push_back({{white, 0, kMany}, {newline}});
    }
    pattern.push_back({blanks, {non_space, 0, 0}});
    pattern.push_back({blanks});
    return pattern;
}

}  // namespace

std::vector<std::string> split(const Grammar& grammar, Bytes text) {
    const std::vector<Alternative> pattern = pattern_of(grammar);
    const bool isolates_digits = grammar.family == Grammar::kGpt2 && grammar.max_digits == 1;
    const auto is_digit = [&](size_t at) {
        return class_of(decode_utf8(text, at).code) == kNumber;
    };
    std::vector<std::string> pieces;
    for (size_t at = 0, limit = 0; at < text.size(); at += pieces.back().size()) {
        if (at == limit) {
            limit = isolates_digits ? at + decode_utf8(text, at).size : text.size();
            while (!is_digit(at) && limit < text.size() && !is_digit(limit)) {
                limit += decode_utf8(text, limit).size;
            }
        }
        std::optional<size_t> end;
        for (size_t i = 0; !end; ++i) end = match(pattern.at(i), text.first(limit), at);
        pieces.emplace_back(to_chars(text.subspan(at, *end - at)));
    }
    return pieces;
}

void encode_piece(const Ranks& ranks, const std::string& piece, std::vector<TokenId>& out) {
    if (ranks.contains(piece)) return out.push_back(ranks.at(piece));
    std::vector<std::string> parts;
    for (const char byte : piece) parts.emplace_back(1, byte);
    while (true) {
        std::pair<TokenId, size_t> best{kNoToken, 0};
        for (size_t at = 0; at + 1 < parts.size(); ++at) {
            const auto found = ranks.find(parts[at] + parts[at + 1]);
            if (found != ranks.end()) best = std::min(best, {found->second, at});
        }
        if (best.first == kNoToken) break;
        parts[best.second] += parts[best.second + 1];
        parts.erase(parts.begin() + static_cast<ptrdiff_t>(best.second) + 1);
    }
    for (const std::string& part : parts) out.push_back(ranks.at(part));
}

}  // namespace tokmill::plain
