#include "plain.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "unicode/utf8.h"

namespace tokmill::plain {
namespace {

constexpr size_t kMany = ~size_t{0};

std::vector<KnownChar> chars_of(Bytes text) {
    std::vector<KnownChar> chars;
    chars.reserve(text.size());
    for (size_t at = 0; at < text.size(); at = chars.back().end) {
        const Char next = decode_utf8(text, at);
        chars.push_back({next.code, class_of(next.code), at, at + next.size});
    }
    return chars;
}

// Takes one more character if it can, and failing that goes on to the next step.
std::optional<size_t> match(std::span<const Repeat> steps, std::span<const KnownChar> text,
                            size_t at, size_t taken = 0) {
    if (steps.empty()) return at;
    const Repeat& step = steps[0];
    const bool passes = at < text.size() && step.test(text[at]);
    if (passes && step.most == 0) return std::nullopt;
    if (passes && taken < step.most) {
        if (const auto end = match(steps, text, at + 1, taken + 1)) return end;
    }
    return taken < step.least ? std::nullopt : match(steps.subspan(1), text, at);
}

Test any_of(const std::u32string& chars) {
    return [chars](const KnownChar& c) { return chars.find(c.code) != std::u32string::npos; };
}

Test in(const std::vector<CharClass>& classes) {
    return [classes](const KnownChar& c) { return std::ranges::count(classes, c.kind) > 0; };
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
    const Test non_space = std::not_fn(white), anything = [](const KnownChar&) { return true; };
    const Repeat space{any_of(U" "), 0, 1}, blanks{white, 1, kMany};
    const Repeat prefix{[=](const KnownChar& c) { return !newline(c) && !letter(c) && !number(c); },
                        0, 1};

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

Pattern::Pattern(const Grammar& grammar)
    : alternatives_(pattern_of(grammar)),
      isolates_digits_(grammar.family == Grammar::kGpt2 && grammar.max_digits == 1) {}

std::vector<std::string> Pattern::split(Bytes text) const {
    const std::vector<KnownChar> chars = chars_of(text);
    const auto is_digit = [&](size_t at) { return chars[at].kind == kNumber; };
    std::vector<std::string> pieces;
    for (size_t at = 0, limit = 0; at < chars.size();) {
        if (at == limit) {
            limit = isolates_digits_ ? at + 1 : chars.size();
            while (!is_digit(at) && limit < chars.size() && !is_digit(limit)) ++limit;
        }
        std::optional<size_t> end;
        for (size_t i = 0; !end; ++i) end = match(alternatives_.at(i), {chars.data(), limit}, at);
        pieces.emplace_back(text.data() + chars[at].begin, text.data() + chars[*end - 1].end);
        at = *end;
    }
    return pieces;
}

void append_piece(Bytes piece, std::string& pieces) {
    const size_t size = piece.size();
    pieces.append(reinterpret_cast<const char*>(&size), sizeof size).append(to_chars(piece));
}

std::string joined(const std::vector<std::string>& pieces) {
    std::string all;
    for (const std::string& piece : pieces) append_piece(to_bytes(piece), all);
    return all;
}

void encode_piece(const Ranks& ranks, const std::string& piece, std::vector<TokenId>& out) {
    if (ranks.contains(piece)) return out.push_back(ranks.at(piece));
    std::vector<std::string> parts;
    for (const char byte : piece) parts.emplace_back(1, byte);
    const auto rank_with_next = [&](size_t at) {
        const auto found =
            at + 1 < parts.size() ? ranks.find(parts[at] + parts[at + 1]) : ranks.end();
        return found == ranks.end() ? kNoToken : found->second;
    };
    std::vector<TokenId> joins;
    for (size_t at = 0; at < parts.size(); ++at) joins.push_back(rank_with_next(at));
    while (true) {
        const auto at = std::ranges::min_element(joins) - joins.begin();
        if (joins[at] == kNoToken) break;
        parts[at] += parts[at + 1];
        parts.erase(parts.begin() + at + 1);
        joins.erase(joins.begin() + at + 1);
        joins[at] = rank_with_next(at);
        if (at > 0) joins[at - 1] = rank_with_next(at - 1);
    }
    for (const std::string& part : parts) out.push_back(ranks.at(part));
}

}  // namespace tokmill::plain
