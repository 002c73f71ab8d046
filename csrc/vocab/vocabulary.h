// A vocabulary, compiled for merging. It never changes, so threads share it freely.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "split/seams.h"
#include "vocab/merger.h"
#include "vocab/spellings.h"

namespace tokmill {

struct Merge {
    TokenId left, right, merged;
};

struct MergeRules {
    // In order of priority. Without a list, any two neighbours that make a token merge, by its id.
    std::optional<std::vector<Merge>> list;
    // Whether a piece that is a token becomes that token even if merging cannot reach it.
    bool whole_pieces = true;
};

class Vocabulary {
public:
    Vocabulary(TokenList tokens, const TokenList& specials, const MergeRules& rules);
    Vocabulary(const Vocabulary&) = delete;
    Vocabulary& operator=(const Vocabulary&) = delete;

    const TokenList& tokens() const { return tokens_; }
    const Spellings& spellings() const { return spellings_; }
    const SeamFilter& seams() const { return seams_; }
    Merger make_merger() const { return {pairs_, sizes_}; }

    // Appends the ids of a piece that merged into `symbols`. Throws InputError if it needs a byte
    // that has no token.
    void append_ids(Bytes piece, std::span<const Symbol> symbols, Buffer<TokenId>& out) const;

    // The id of the ordinary token with these bytes, or kNoToken.
    TokenId find(Bytes token) const;

    // The one merge that makes each token that merging can reach, in order of priority.
    std::vector<Merge> merges() const;

private:
    struct Candidate {
        Bytes bytes;
        size_t left_size;  // where it must be split, or 0 for anywhere
    };

    std::vector<Candidate> number_symbols(const MergeRules& rules);
    void find_merges(const std::vector<Candidate>& candidates);
    void find_unreachable_tokens();

    TokenList tokens_;
    Spellings spellings_;
    bool whole_pieces_;
    PairTable pairs_;
    SeamFilter seams_;

    // By symbol.
    std::vector<TokenId> ids_;
    std::vector<uint32_t> sizes_;
    std::vector<std::array<Symbol, 2>> parts_;  // kNoMerge for bytes, and for what is never made

    std::unordered_map<std::string_view, TokenId> unreachable_;
};

}  // namespace tokmill
