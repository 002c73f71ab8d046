// BPE whose names say where in a word a token stands: a prefix on each that continues one, or a
// suffix on each that ends one, as in CLIP. The same bytes then have several ids, so merging works
// on ids.
#pragma once

#include <unordered_map>

#include "bpe/rules.h"

namespace tokmill {

// A BPE model with a continuing-subword prefix or an end-of-word suffix.
class AffixedBpe final : public Model {
public:
    // The rules must list the merges, and have no byte fallback. Throws InputError otherwise.
    AffixedBpe(const TokenList& tokens, const TokenList& others, const MergeRules& rules,
               std::string prefix, std::string suffix);

    std::unique_ptr<Worker> make_worker() const override;
    size_t width_of(TokenId id, bool starts_piece) const override;
    TokenId find(Bytes token) const override;

private:
    class Merger;

    // A merge's rank, and the token that it makes.
    struct Result {
        uint32_t rank;
        TokenId merged;
    };

    struct PairHash {
        size_t operator()(uint64_t pair) const { return scramble(pair ^ kProcessSeed[0]); }
    };

    const Result* merge_of(TokenId left, TokenId right) const;

    std::string prefix_, suffix_;
    bool whole_pieces_, over_chars_;
    Fallback fallback_;
    std::unordered_map<std::string_view, TokenId> ids_;
    std::unordered_map<uint64_t, Result, PairHash> merges_;
    bool text_can_form_suffix_;  // if so, a name may only seem to end a word
};

}  // namespace tokmill
