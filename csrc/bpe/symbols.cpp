#include "bpe/symbols.h"

#include <map>
#include <numeric>

#include "unicode/utf8.h"

namespace tokmill {
namespace {

bool is_one_char(Bytes token) { return decode_utf8(token, 0).size == token.size(); }

bool joins(Bytes left, Bytes right, Bytes merged) {
    return !left.empty() && !right.empty() && left.size() + right.size() == merged.size() &&
           to_chars(merged).starts_with(to_chars(left)) &&
           to_chars(merged).ends_with(to_chars(right));
}

}  // namespace

Symbols::Symbols(const TokenList& tokens, const TokenBytes& token_bytes, const MergeRules& rules)
    : ids(kByteSymbols, kNoToken), sizes(kByteSymbols, 1), definitions(kByteSymbols) {
    for (size_t index = 0; index < tokens.size(); ++index) {
        if (tokens.bytes(index).size() == 1) ids[tokens.bytes(index)[0]] = tokens.id(index);
    }
    if (rules.over_chars) add_chars(tokens, rules);
    first_merge = static_cast<Symbol>(ids.size());

    const size_t most = first_merge + (rules.list ? rules.list->merges.size() : tokens.size());
    ids.reserve(most);
    sizes.reserve(most);
    definitions.reserve(most);
    if (rules.list) {
        add_listed(*rules.list, token_bytes);
    } else {
        add_by_priority(tokens, rules);
    }
}

void Symbols::add(TokenId id, Bytes bytes, size_t left_size) {
    total_size_ += bytes.size();
    if (total_size_ > kMaxVocabularyBytes)
        throw InputError("the merges are over the limit of 1 GiB");
    if (ids.size() == kByteSymbols + kMaxTokens) {
        throw InputError("over the limit of 2,000,000 merges");
    }
    definitions.push_back(
        {bytes.data(), static_cast<uint32_t>(left_size), static_cast<Symbol>(ids.size())});
    ids.push_back(id);
    sizes.push_back(static_cast<uint32_t>(bytes.size()));
}

void Symbols::add_chars(const TokenList& tokens, const MergeRules& rules) {
    std::map<std::string_view, TokenId> by_size[5];
    for (size_t index = 0; index < tokens.size(); ++index) {
        const Bytes token = tokens.bytes(index);
        // With no list, a character can be merged even if it is no token itself.
        if (token.empty() || (rules.list && !is_one_char(token))) continue;
        for (size_t at = 0, size = 0; at < token.size(); at += size) {
            size = decode_utf8(token, at).size;
            for (size_t start = 2; start <= size; ++start) {
                by_size[start].try_emplace(to_chars(token.subspan(at, start)), kNoToken);
            }
            if (size > 1 && size == token.size()) by_size[size][to_chars(token)] = tokens.id(index);
        }
    }
    for (const auto& starts : by_size) {
        for (const auto& [start, id] : starts) add(id, to_bytes(start));
    }
}

void Symbols::add_by_priority(const TokenList& tokens, const MergeRules& rules) {
    const auto priority_of = [&](uint32_t index) {
        const TokenId id = tokens.id(index);
        if (rules.priorities.empty()) return id;
        if (id >= rules.priorities.size()) {
            throw InputError("the token " + quoted(tokens.bytes(index)) + " has no priority");
        }
        return rules.priorities[id];
    };
    // Among equal priorities the longer token is first, so that a saved merge list acts alike.
    const auto key_of = [&](uint32_t index) {
        return uint64_t{priority_of(index)} << 32 | (kMaxTokenSize - tokens.bytes(index).size());
    };
    std::vector<uint32_t> order(tokens.size());
    std::iota(order.begin(), order.end(), 0);
    if (!std::ranges::is_sorted(order, {}, key_of)) std::ranges::stable_sort(order, {}, key_of);

    std::optional<uint32_t> previous;
    for (const uint32_t index : order) {
        const Bytes token = tokens.bytes(index);
        if (token.size() < 2 || (rules.over_chars && is_one_char(token))) continue;
        add(tokens.id(index), token);
        if (previous == priority_of(index))
            definitions.back().priority = definitions.end()[-2].priority;
        previous = priority_of(index);
    }
}

void Symbols::add_listed(const MergeList& list, const TokenBytes& token_bytes) {
    for (const Merge& merge : list.merges) {
        const auto left = token_bytes.find(merge.left), right = token_bytes.find(merge.right);
        const auto merged = token_bytes.find(merge.merged);
        if (!left || !right || !merged || !joins(*left, *right, *merged)) {
            throw InputError("merge " + std::to_string(ids.size() - first_merge + 1) +
                             " does not join two tokens into a third");
        }
        add(merge.merged, *merged, left->size());
    }
}

}  // namespace tokmill
