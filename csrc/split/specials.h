// Finding special tokens in text: leftmost first, then longest.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace tokmill {

inline constexpr size_t kMaxSpecialSize = 1024;

struct Special {
    std::string text;
    TokenId id = kNoToken;
    // Hugging Face's added tokens can swallow the white space around them.
    bool strip_left = false;
    bool strip_right = false;
};

class SpecialSet {
public:
    struct Match {
        size_t begin, end;
        TokenId id;
    };

    SpecialSet() = default;
    explicit SpecialSet(std::vector<Special> specials);

    bool empty() const { return specials_.empty(); }
    size_t longest() const { return longest_; }

    // `text` must be followed by kReadPadding readable bytes.
    std::optional<Match> find(Bytes text) const;

    // Whether an occurrence spans `at`, or ends there and would swallow what follows.
    bool straddles(Bytes text, size_t at) const;

private:
    // A trie. Children are chained through `sibling`; node 0 is "none".
    struct Node {
        uint32_t child = 0, sibling = 0;
        int32_t special = -1;
        uint8_t byte = 0;
    };

    uint32_t child_of(uint32_t node, uint8_t byte) const;
    const Special* longest_at(Bytes text, size_t at) const;
    size_t next_candidate(Bytes text, size_t from) const;

    std::vector<Special> specials_;
    std::vector<Node> nodes_{1};
    std::array<uint32_t, 256> roots_{};
    size_t longest_ = 0;
    bool share_first_two_bytes_ = true;
};

// What one call does about special tokens.
struct SpecialRules {
    SpecialSet allowed;
    SpecialSet allowed_after_normalizing;  // looked for between the first kind
    SpecialSet disallowed;
};

}  // namespace tokmill
