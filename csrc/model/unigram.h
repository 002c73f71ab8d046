// Unigram: of all the ways to segment a piece, the one whose tokens' scores have the highest sum.
#pragma once

#include "model/char_trie.h"
#include "model/model.h"
#include "model/unigram_seams.h"

namespace tokmill {

// A Unigram model, stored as a trie with scores.
class Unigram final : public Model {
public:
    struct Options {
        std::vector<double> scores;  // by id
        double unknown_score = 0;    // of a character that is no token
        // Whether to use sentencepiece's 32-bit sums, which start again from 0 when they grow
        // large.
        bool single_precision = false;
        Fallback fallback = {};
        std::vector<TokenId> special_ids = {};
        bool over_chars = true;  // or else over bytes
    };

    // Throws InputError if a score is missing, or is no ordinary number.
    Unigram(const TokenList& tokens, const TokenList& others, Options options);

    std::unique_ptr<Worker> make_worker() const override;
    std::vector<std::shared_ptr<const PreTokenizer>> seams() const override;
    size_t width_of(TokenId id, bool starts_piece) const override;
    bool is_named_by_text(TokenId id) const override { return id == options_.fallback.unknown; }
    bool names_bytes() const override { return !options_.over_chars; }
    TokenId find(Bytes token) const override { return trie_.find(token); }

private:
    template <class Sum>
    class TextWorker;
    class FragmentWorker;

    Options options_;
    CharTrie trie_;
    double largest_score_;                       // in absolute value
    std::shared_ptr<const UnigramSeams> seams_;  // null for a model over bytes
};

}  // namespace tokmill
