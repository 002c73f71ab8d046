// Finding added tokens in text: leftmost first, then longest.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace tokmill {

inline constexpr size_t kMaxAddedTokenSize = 1024;

struct AddedToken {
    std::string text;
    TokenId id = kNoToken;
    // Hugging Face's added tokens can swallow the white space around them.
    bool lstrip = false;
    bool rstrip = false;
};

class AddedTokenSet {
public:
    struct Match {
        size_t begin, end;
        TokenId id;
    };

    AddedTokenSet() = default;
    explicit AddedTokenSet(std::vector<AddedToken> tokens);

    bool empty() const { return tokens_.empty(); }
    size_t longest() const { return longest_; }

    // `text` must be followed by kReadPadding readable bytes.
    std::optional<Match> find(Bytes text) const;

    // Whether an occurrence spans `at` or ends there, or might swallow the white space before it.
    bool is_disturbed_by_cut(Bytes text, size_t at) const;

private:
    // A trie. Children are chained through `sibling`; node 0 is "none".
    struct Node {
        uint32_t child = 0, sibling = 0;
        int32_t token = -1;
        uint8_t byte = 0;
    };

    void list_leading_bytes();
    uint32_t child_of(uint32_t node, uint8_t byte) const;
    const AddedToken* longest_at(Bytes text, size_t at) const;
    size_t next_candidate(Bytes text, size_t from) const;

    std::vector<AddedToken> tokens_;
    std::vector<Node> nodes_{1};
    std::array<uint32_t, 256> roots_{};
    size_t longest_ = 0;
    bool any_strips_ = false;

    // The bytes that tokens start with, and those that come next unless there are too many to help.
    std::vector<uint8_t> first_bytes_, second_bytes_;
};

// What one call does about added tokens.
struct AddedTokens {
    AddedTokenSet allowed;
    AddedTokenSet allowed_after_normalizing;  // looked for between the first kind
    AddedTokenSet disallowed;
    // The second kind, less any prefix that a normalizer gave them. No cut may disturb these
    // either.
    AddedTokenSet unprefixed;
};

}  // namespace tokmill
