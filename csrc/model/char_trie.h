// A vocabulary as a trie of characters, for finding every token that starts at a place.
//
// All its nodes lie in one hash table. A node's slot follows from the text that leads to it, and
// not from its parent's slot, so it can be loaded before the walk gets there.
#pragma once

#include <limits>

#include "base/hash.h"
#include "base/pages.h"
#include "unicode/utf8.h"
#include "vocab/token_list.h"

namespace tokmill {

// A trie of tokens with their ids and scores.
class CharTrie {
public:
    static constexpr size_t kMaxTokenSize = 4096;  // so that no walk is long
    static constexpr double kNoScore = -std::numeric_limits<double>::infinity();

    struct Node {
        uint32_t parent;          // its number, which is 0 in an empty slot
        uint32_t code : 21;       // of the character that leads here
        uint32_t children : 10;   // a bit for each child, by child_bit()
        uint32_t is_special : 1;  // the token that ends here
        double score;             // kNoScore if none does
    };

    // The position of a walk through the trie.
    struct Cursor {
        uint64_t hash = kProcessSeed[0];
        uint32_t number = ~uint32_t{0};  // the root has no slot
    };

    // `scores` are indexed by id. If there are none, each is 0. Throws InputError if a token is too
    // long.
    CharTrie(const TokenList& tokens, std::span<const double> scores,
             std::span<const TokenId> special_ids, bool over_chars);

    // A byte that is not UTF-8 is a character of its own, past all the real ones.
    // Unless the trie is `over_chars`, so is every byte beyond ASCII.
    Char char_at(Bytes text, size_t at) const {
        if (text[at] < 0x80) return {text[at], 1};
        const Char found = over_chars_ ? decode_utf8(text, at) : Char{kInvalidChar, 1};
        return found.code == kInvalidChar ? Char{kInvalidChar + text[at], 1} : found;
    }

    static uint64_t extended(uint64_t hash, char32_t code) { return (hash ^ code) * kGoldenRatio; }
    static uint32_t child_bit(char32_t code) {
        return 1U << ((code * 0x9E3779B1U >> 16) * 10 >> 16);
    }

    void prefetch_node(uint64_t hash) const { prefetch(nodes() + home_of(hash)); }

    // Moves `cursor` on by one character. Returns the node there, or null if there is none.
    const Node* step(Cursor& cursor, char32_t code) const {
        cursor.hash = extended(cursor.hash, code);
        for (size_t slot = home_of(cursor.hash); nodes()[slot].parent != 0; ++slot) {
            const Node& node = nodes()[slot];
            if (node.parent != cursor.number || node.code != code) continue;
            cursor.number = static_cast<uint32_t>(slot);
            return &node;
        }
        return nullptr;
    }

    // Moves `cursor` on by a whole text. Returns null if there is no such node, or the text is
    // empty.
    const Node* walk(Cursor& cursor, Bytes text) const;

    // The id of the token that ends at the node with this number.
    TokenId id_at(uint32_t number) const { return ids_.as<TokenId>()[number]; }

    // The id of the token with these bytes, or kNoToken.
    TokenId find(Bytes token) const;

private:
    Node* nodes() const { return nodes_.as<Node>(); }

    // No node has the number 0. Searches run on into spare slots, and never wrap round.
    size_t home_of(uint64_t hash) const { return 1 + ((hash >> 32) * homes_ >> 32); }

    bool try_to_fill(const TokenList& tokens, std::span<const double> scores, size_t homes);

    Pages nodes_, ids_;
    size_t homes_ = 0;
    bool over_chars_;
};

}  // namespace tokmill
