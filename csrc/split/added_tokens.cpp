#include "split/added_tokens.h"

#include <algorithm>
#include <bitset>
#include <numeric>

#include "base/errors.h"
#include "simd/kernel.h"
#include "unicode/tokenizers_chars.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

// Past this, a table lookup for each byte is as quick as a vector comparison for each value.
constexpr size_t kMaxBytesToCompare = 32;

bool can_strip(const AddedToken& token, char32_t code) {
    return class_of(code) == kWhitespace && (code != ' ' || !token.spares_spaces);
}

bool touches_a_word(Bytes text, size_t begin, size_t end) {
    return (begin > 0 && tokenizers::is_word_char(decode_utf8_before(text, begin).code)) ||
           (end < text.size() && tokenizers::is_word_char(decode_utf8(text, end).code));
}

}  // namespace

AddedTokenTrie::AddedTokenTrie(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
    for (size_t index = 0; index < tokens_.size(); ++index) {
        const std::string& text = tokens_[index].text;
        if (text.empty() || text.size() > kMaxAddedTokenSize) {
            throw InputError("an added token must be 1 to " + std::to_string(kMaxAddedTokenSize) +
                             " bytes long, not " + std::to_string(text.size()));
        }
        longest_ = std::max(longest_, text.size());
        any_strips_ |= tokens_[index].lstrip || tokens_[index].rstrip;
        uint32_t node = 0;
        for (const uint8_t byte : to_bytes(text)) {
            uint32_t next = child_of(node, byte);
            if (next == 0) {
                next = static_cast<uint32_t>(nodes_.size());
                nodes_.push_back({.sibling = nodes_[node].child, .byte = byte});
                if (node == 0) {
                    roots_[byte] = next;
                } else {
                    nodes_[node].child = next;
                }
            }
            node = next;
        }
        nodes_[node].token = static_cast<int32_t>(index);
    }
    list_leading_bytes();
    by_id_.resize(tokens_.size());
    std::iota(by_id_.begin(), by_id_.end(), 0);
    std::ranges::sort(by_id_, {}, [&](size_t index) { return tokens_[index].id; });
}

void AddedTokenTrie::list_leading_bytes() {
    std::bitset<256> firsts, seconds;
    bool any_single_byte = false;
    for (const AddedToken& token : tokens_) {
        const Bytes text = to_bytes(token.text);
        firsts.set(text[0]);
        any_single_byte |= text.size() == 1;
        if (text.size() > 1) seconds.set(text[1]);
    }
    if (any_single_byte || seconds.count() > kMaxBytesToCompare) seconds.reset();
    for (size_t byte = 0; byte < 256; ++byte) {
        if (firsts[byte]) first_bytes_.push_back(static_cast<uint8_t>(byte));
        if (seconds[byte]) second_bytes_.push_back(static_cast<uint8_t>(byte));
    }
}

uint32_t AddedTokenTrie::child_of(uint32_t node, uint8_t byte) const {
    if (node == 0) return roots_[byte];
    node = nodes_[node].child;
    while (node != 0 && nodes_[node].byte != byte) node = nodes_[node].sibling;
    return node;
}

std::optional<size_t> AddedTokenTrie::longest_at(Bytes text, size_t at, Bytes actions) const {
    std::optional<size_t> found;
    for (uint32_t node = 0; at < text.size(); ++at) {
        node = child_of(node, text[at]);
        if (node == 0) break;
        const auto index = static_cast<size_t>(nodes_[node].token);
        if (nodes_[node].token >= 0 && actions[index] != 0) found = index;
    }
    return found;
}

size_t AddedTokenTrie::next_candidate(Bytes text, size_t from) const {
    if (first_bytes_.size() <= kMaxBytesToCompare) {
        return from + kernel().find_pair(text.data() + from, text.size() - from, first_bytes_,
                                         second_bytes_);
    }
    while (from < text.size() && roots_[text[from]] == 0) ++from;
    return from;
}

AddedTokenSet::AddedTokenSet(std::vector<AddedToken> tokens) : actions_(tokens.size(), kFind) {
    if (!tokens.empty()) trie_ = std::make_shared<AddedTokenTrie>(std::move(tokens));
}

AddedTokenSet AddedTokenSet::with_actions(Bytes actions) const {
    if (actions.size() != actions_.size()) throw InputError("each added token needs an action");
    AddedTokenSet chosen;
    if (std::ranges::count(actions, kIgnore) == std::ssize(actions)) return chosen;
    chosen.trie_ = trie_;
    chosen.actions_.assign(actions.begin(), actions.end());
    return chosen;
}

bool AddedTokenSet::has(TokenId id) const {
    return !empty() && std::ranges::any_of(trie_->with_id(id), [&](size_t index) {
        return actions_[index] != kIgnore;
    });
}

std::optional<AddedTokenSet::Match> AddedTokenSet::find(Bytes text, size_t done) const {
    if (empty()) return std::nullopt;
    const AddedTokenTrie& trie = *trie_;
    for (size_t at = trie.next_candidate(text, done); at < text.size();
         at = trie.next_candidate(text, at + 1)) {
        const std::optional<size_t> index = trie.longest_at(text, at, actions_);
        if (!index) continue;
        const AddedToken* token = &trie.tokens()[*index];
        const size_t text_begin = at;
        size_t end = at + token->text.size();
        if (actions_[*index] == kSkip || (token->single_word && touches_a_word(text, at, end))) {
            at = end - 1;
            continue;
        }
        while (token->lstrip && at > done) {
            const Char previous = decode_utf8_before(text.subspan(done), at - done);
            if (!can_strip(*token, previous.code)) break;
            at -= previous.size;
        }
        while (token->rstrip && end < text.size()) {
            const Char next = decode_utf8(text, end);
            if (!can_strip(*token, next.code)) break;
            end += next.size;
        }
        return Match{at, end, token->id, text_begin, token->original_text};
    }
    return std::nullopt;
}

bool AddedTokenSet::is_disturbed_by_cut(Bytes text, size_t at) const {
    if (empty()) return false;
    if (trie_->any_strips() && class_of(decode_utf8_before(text, at).code) == kWhitespace)
        return true;
    const std::optional<size_t> next = trie_->longest_at(text, at, actions_);
    if (next && trie_->tokens()[*next].single_word) return true;
    for (size_t begin = at - std::min(at, longest()); begin < at; ++begin) {
        const std::optional<size_t> index = trie_->longest_at(text, begin, actions_);
        if (index && begin + trie_->tokens()[*index].text.size() >= at) return true;
    }
    return false;
}

}  // namespace tokmill
