// A vocabulary, compiled for merging. It never changes, so threads share it freely.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>

#include "bpe/merger.h"
#include "bpe/seams.h"
#include "vocab/merge_list.h"
#include "vocab/token_bytes.h"

namespace tokmill {

struct MergeRules {
    // In order of priority. Without a list, any two neighbours that make a token merge, by its id.
    const std::vector<Merge>* list = nullptr;
    // Whether a piece that is a token becomes that token even if merging cannot reach it.
    bool whole_pieces = true;
};

class BpeModel {
public:
    BpeModel(const TokenList& tokens, const TokenList& added, const MergeRules& rules);
    BpeModel(const BpeModel&) = delete;
    BpeModel& operator=(const BpeModel&) = delete;

    const TokenBytes& token_bytes() const { return token_bytes_; }
    std::shared_ptr<const SeamFilter> seams() const { return seams_; }
    Merger make_merger() const { return {pairs_, sizes_, &whole_chars_}; }

    // Appends the ids of a piece that merged into `symbols`. Throws InputError if it needs a byte
    // that has no token.
    void append_ids(Bytes piece, std::span<const Symbol> symbols, Buffer<TokenId>& out) const;

    // Starts loading what append_ids() will need for this symbol.
    void prefetch_id(Symbol symbol) const {
        prefetch(ids_.data() + std::min<size_t>(symbol, ids_.size()));
    }

    // The id of the ordinary token with these bytes, or kNoToken.
    TokenId find(Bytes token) const;

    // The one merge that makes each token that merging can reach, in order of priority.
    std::vector<Merge> merges() const;

private:
    struct PendingToken {
        Bytes bytes;
        size_t left_size;  // where it must be split, or 0 for anywhere
    };

    std::vector<PendingToken> number_symbols(const TokenList& tokens, const MergeRules& rules);
    void find_merges(const std::vector<PendingToken>& pending);
    void find_unreachable_tokens(const TokenList& tokens);

    TokenBytes token_bytes_;
    bool whole_pieces_;
    PairTable pairs_;
    WholeChars whole_chars_;
    std::shared_ptr<SeamFilter> seams_ = std::make_shared<SeamFilter>();

    // By symbol.
    std::vector<TokenId> ids_;
    std::vector<uint32_t> sizes_;
    std::vector<std::array<Symbol, 2>> parts_;  // kNoMerge for bytes, and for what is never made

    std::unordered_map<std::string_view, TokenId> unreachable_;  // its keys lie in `token_bytes_`
};

}  // namespace tokmill
