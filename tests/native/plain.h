// Slow, obvious versions of splitting and merging, to compare the fast ones with.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pretokenize/grammar.h"
#include "regex/regex.h"

namespace tokmill::plain {

using Ranks = std::map<std::string, TokenId, std::less<>>;

// Runs the grammar's pattern with a small backtracking matcher.
std::vector<std::string> split(const Grammar& grammar, Bytes text);

// The matches that are not empty, by backtracking. Returns nothing if that takes too long.
std::optional<std::vector<std::string>> find_matches(const Regex& regex, Bytes text);

// tiktoken's rule: a piece that is a token, or else the lowest-ranked join, leftmost first.
void encode_piece(const Ranks& ranks, const std::string& piece, std::vector<TokenId>& out);

}  // namespace tokmill::plain
