// WordPiece: the longest token that fits, again and again. Those that continue a word have a prefix
// in their names. If none fits somewhere, the whole word is unknown.
#pragma once

#include "model/char_trie.h"
#include "model/model.h"

namespace tokmill {

// A WordPiece model, stored as a trie.
class WordPiece final : public Model {
public:
    struct Options {
        TokenId unknown = kNoToken;
        std::string prefix = "##";
        size_t max_chars = 100;  // a longer word is unknown
        std::vector<TokenId> special_ids = {};
        bool over_chars = true;  // or else over bytes
    };

    WordPiece(const TokenList& tokens, const TokenList& others, Options options);

    std::unique_ptr<Worker> make_worker() const override;
    size_t width_of(TokenId id, bool starts_piece) const override;
    TokenId find(Bytes token) const override { return trie_.find(token); }

private:
    class Matcher;

    Options options_;
    CharTrie trie_;
    std::optional<CharTrie::Cursor> after_prefix_;  // none if no name has the prefix
};

}  // namespace tokmill
