#include "model/char_trie.h"

namespace tokmill {
namespace {

constexpr size_t kSpareSlots = 1024;
constexpr size_t kMaxNodes = size_t{1} << 24;

}  // namespace

CharTrie::CharTrie(const TokenList& tokens, std::span<const double> scores,
                   std::span<const TokenId> special_ids, bool over_chars)
    : over_chars_(over_chars) {
    // Real vocabularies have about two nodes to a token.
    for (size_t homes = 4 * tokens.size() + 16; !try_to_fill(tokens, scores, homes); homes *= 2) {
        if (homes > 2 * kMaxNodes)
            throw InputError("the tokens are over the limit of 16 million characters");
    }
    std::vector<TokenId> sorted(special_ids.begin(), special_ids.end());
    std::ranges::sort(sorted);
    for (size_t index = 0; index < tokens.size(); ++index) {
        if (!std::ranges::binary_search(sorted, tokens.id(index))) continue;
        Cursor cursor;
        if (walk(cursor, tokens.bytes(index)) != nullptr) nodes()[cursor.number].is_special = 1;
    }
}

bool CharTrie::try_to_fill(const TokenList& tokens, std::span<const double> scores, size_t homes) {
    const size_t slots = homes + kSpareSlots;
    homes_ = homes;
    nodes_ = Pages(slots * sizeof(Node));
    ids_ = Pages(slots * sizeof(TokenId));
    size_t room = homes * 2 / 3;
    for (size_t index = 0; index < tokens.size(); ++index) {
        const Bytes token = tokens.bytes(index);
        const TokenId id = tokens.id(index);
        if (token.size() > kMaxTokenSize)
            throw InputError("the token " + quoted(token) + " is over the limit of 4,096 bytes");
        if (!scores.empty() && id >= scores.size())
            throw InputError("the token " + quoted(token) + " has no score");
        if (token.empty()) continue;

        Cursor cursor;
        for (size_t at = 0; at < token.size();) {
            const Char next = char_at(token, at);
            const uint32_t parent = cursor.number;
            if (step(cursor, next.code) == nullptr) {
                size_t slot = home_of(cursor.hash);
                while (nodes()[slot].parent != 0) ++slot;
                if (--room == 0 || slot == slots - 1) return false;
                nodes()[slot] = {parent, next.code & 0x1FFFFF, 0, 0, kNoScore};
                if (at > 0) nodes()[parent].children |= child_bit(next.code) & 0x3FF;
                cursor.number = static_cast<uint32_t>(slot);
            }
            at += next.size;
        }
        nodes()[cursor.number].score = scores.empty() ? 0 : scores[id];
        ids_.as<TokenId>()[cursor.number] = id;
    }
    return true;
}

const CharTrie::Node* CharTrie::walk(Cursor& cursor, Bytes text) const {
    const Node* node = nullptr;
    for (size_t at = 0; at < text.size();) {
        const Char next = char_at(text, at);
        node = step(cursor, next.code);
        if (node == nullptr) break;
        at += next.size;
    }
    return node;
}

TokenId CharTrie::find(Bytes token) const {
    Cursor cursor;
    const Node* const node = walk(cursor, token);
    return node != nullptr && node->score != kNoScore ? id_at(cursor.number) : kNoToken;
}

}  // namespace tokmill
