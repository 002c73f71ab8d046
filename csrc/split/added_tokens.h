// Finding added tokens in text: leftmost first, then longest.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace tokmill {

inline constexpr size_t kMaxAddedTokenSize = 1024;

// A token that is matched in the text before the model runs, with the options for matching it.
struct AddedToken {
    std::string text;
    TokenId id = kNoToken;
    // Hugging Face's added tokens can swallow the white space around them.
    bool lstrip = false;
    bool rstrip = false;
    // The text's spaces stand for a model's space symbols, which are not white space.
    bool spares_spaces = false;
    // Whether the token is ignored next to a letter, a digit or an underscore.
    bool single_word = false;
    // For a special token that is looked for in normalized form: its own text.
    std::string original_text = {};
};

// An immutable trie of added tokens.
class AddedTokenTrie {
public:
    explicit AddedTokenTrie(std::vector<AddedToken> tokens);

    const std::vector<AddedToken>& tokens() const { return tokens_; }
    size_t longest() const { return longest_; }
    bool any_strips() const { return any_strips_; }

    // The indices of the tokens with this id.
    auto with_id(TokenId id) const {
        return std::ranges::equal_range(by_id_, id, {},
                                        [&](size_t index) { return tokens_[index].id; });
    }

    // The next place where a token might start. `text` must be followed by kReadPadding readable
    // bytes.
    size_t next_candidate(Bytes text, size_t from) const;

    // The index of the longest token at `at`, among those whose entry in `actions` is not zero.
    std::optional<size_t> longest_at(Bytes text, size_t at, Bytes actions) const;

private:
    // Children are chained through `sibling`; node 0 is "none".
    struct Node {
        uint32_t child = 0, sibling = 0;
        int32_t token = -1;
        uint8_t byte = 0;
    };

    void list_leading_bytes();
    uint32_t child_of(uint32_t node, uint8_t byte) const;

    std::vector<AddedToken> tokens_;
    std::vector<size_t> by_id_;
    std::vector<Node> nodes_{1};
    std::array<uint32_t, 256> roots_{};
    size_t longest_ = 0;
    bool any_strips_ = false;

    // The bytes that tokens start with, and those that come next unless there are too many to help.
    std::vector<uint8_t> first_bytes_, second_bytes_;
};

// A subset of a trie's tokens, which is cheap to make.
class AddedTokenSet {
public:
    // kSkip finds a token and then leaves it as text, so that nothing is found inside it.
    enum Action : uint8_t { kIgnore, kFind, kSkip };

    // One occurrence of a token in a text.
    struct Match {
        size_t begin, end;  // with any white space that the token takes
        TokenId id;
        size_t text_begin;  // of the token's own text
        std::string_view original_text;
    };

    AddedTokenSet() = default;
    explicit AddedTokenSet(std::vector<AddedToken> tokens);

    // The same tokens, with an Action for each.
    AddedTokenSet with_actions(Bytes actions) const;

    bool empty() const { return trie_ == nullptr; }
    size_t longest() const { return empty() ? 0 : trie_->longest(); }

    // Whether a token with this id is looked for.
    bool has(TokenId id) const;

    // The first occurrence after `done`. `text` must be followed by kReadPadding readable bytes.
    std::optional<Match> find(Bytes text, size_t done = 0) const;

    // Whether an occurrence spans `at` or ends there, or might swallow or look at what is before
    // it.
    bool is_disturbed_by_cut(Bytes text, size_t at) const;

private:
    std::shared_ptr<const AddedTokenTrie> trie_;  // null if there is nothing to find
    std::vector<uint8_t> actions_;
};

// The added tokens that one call allows and disallows.
struct AddedTokens {
    AddedTokenSet allowed;
    AddedTokenSet allowed_after_normalizing;  // looked for between matches of `allowed`
    AddedTokenSet disallowed;
    // The tokens of `allowed_after_normalizing`, without any prefix that a normalizer gave them. No
    // cut may disturb these either.
    AddedTokenSet unprefixed = {};
    // For a call that keeps spans: sorted indices of characters that no token may cover.
    std::vector<size_t> exempt = {};
    // For such a call too: a special token counts only where the original text has it verbatim. The
    // exempt positions then cover everything that could become one.
    bool only_verbatim = false;
};

}  // namespace tokmill
