// Slow, obvious versions of splitting and merging, to compare the fast ones with.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pretokenize/grammar.h"
#include "regex/regex.h"
#include "unicode/classes.h"

namespace tokmill::plain {

using Ranks = std::unordered_map<std::string, TokenId>;

// A decoded character, with its class and its byte range.
struct KnownChar {
    char32_t code;
    CharClass kind;
    size_t begin, end;
};

using Test = std::function<bool(const KnownChar&)>;

// `test{least,most}`. With most == 0 it is the look-ahead `(?!test)`.
struct Repeat {
    Test test;
    size_t least = 1, most = 1;
};
using Alternative = std::vector<Repeat>;

// A grammar's pattern, for a small backtracking matcher.
class Pattern {
public:
    explicit Pattern(const Grammar& grammar);

    std::vector<std::string> split(Bytes text) const;

private:
    std::vector<Alternative> alternatives_;
    bool isolates_digits_;
};

// Pieces as one string, in which each follows its size.
void append_piece(Bytes piece, std::string& pieces);
std::string joined(const std::vector<std::string>& pieces);

// The matches that are not empty, by backtracking. Returns nothing if that takes too long.
std::optional<std::vector<std::string>> find_matches(const Regex& regex, Bytes text);

// tiktoken's rule: a piece that is a token, or else the lowest-ranked join, leftmost first.
void encode_piece(const Ranks& ranks, const std::string& piece, std::vector<TokenId>& out);

}  // namespace tokmill::plain
