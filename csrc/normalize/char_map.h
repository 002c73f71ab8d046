// SentencePiece's compiled normalization rules, such as nmt_nfkc: a size, a double-array trie of
// that size in darts-clone's layout, and the replacements, each ended by a zero.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace tokmill {

// A trie of normalization rules, from a byte string to its replacement.
class CharMap {
public:
    // A rule that matched.
    struct Rule {
        size_t size;  // of the text that it replaces
        Bytes replacement;
    };

    // With no data there are no rules. Throws InputError if it is damaged.
    explicit CharMap(Bytes data);

    // The longest rule that fits the start of `text`.
    std::optional<Rule> longest(Bytes text) const;

    // The replacement of the shortest rule that fits the start of `text`.
    std::optional<Bytes> shortest(Bytes text) const;

    bool has_rule_starting_with(Bytes prefix) const;

    // Every byte that some rule has after its first.
    const std::bitset<256>& later_bytes() const { return later_bytes_; }

    size_t growth() const { return growth_; }

private:
    // A node's children are at `base` XOR their byte. The unit at `base` itself holds its value.
    struct Node {
        uint32_t base;
        bool ends_rule;
    };

    static Node node_at(uint32_t index, uint32_t unit);
    std::optional<Node> child(Node node, uint8_t byte) const;
    Bytes replacement_of(Node node) const;
    void scan_rules();

    std::vector<uint32_t> units_;
    std::string replacements_;
    Node root_{};
    std::bitset<256> later_bytes_;
    size_t growth_ = 1;
};

}  // namespace tokmill
