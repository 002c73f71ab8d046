// A vocabulary, compiled for merging. It never changes, so threads share it freely.
#pragma once

#include <array>
#include <memory>

#include "base/lazy.h"
#include "bpe/byte_seams.h"
#include "bpe/merger.h"
#include "bpe/seams.h"
#include "bpe/symbols.h"
#include "bpe/unreachable.h"
#include "unicode/classes.h"
#include "vocab/token_index.h"

namespace tokmill {

// Whether a merge of these two tokens joins a letter to a space after it.
inline bool joins_words(Bytes left, Bytes right) {
    return right.front() == ' ' && is_letter(class_of(decode_utf8_before(left, left.size()).code));
}

// A BPE model over bytes or characters.
class BpeModel final : public Model {
public:
    // `others` are the tokens that merging never makes: added ones, and those of the fallback.
    BpeModel(const TokenList& tokens, const TokenList& others, const MergeRules& rules);

    std::unique_ptr<Worker> make_worker() const override;
    size_t width_of(TokenId id, bool starts_piece) const override;
    TokenId find(Bytes token) const override;
    std::vector<std::shared_ptr<const PreTokenizer>> seams() const override;

    // Whether runs of this byte always encode apart from what is around them.
    bool isolates(uint8_t byte) const { return byte_seams_ && byte_seams_->isolates(byte); }

    // The one merge that makes each token that merging can reach, in order of priority.
    std::vector<Merge> merges() const;

    // The tokens that no merges make.
    std::vector<std::string> unreachable_tokens() const;

    // Whether every byte is a token, and merges() alone say what a piece's ids are.
    bool is_plain_over_bytes() const;

    // How many merges join a letter to a space after it, as those of superwords do.
    size_t merges_across_words() const { return merges_across_words_; }

private:
    class BpeWorker;

    Merger make_merger() const { return {pairs_, sizes_, whole_chars_}; }
    std::vector<TokenId> reachable_ids() const;
    const TokenIndex& reachable() const;
    void find_merges(const Symbols& symbols);
    void add_merge(const Symbols& symbols, Symbol merged, Symbol left, Symbol right);
    void find_unreachable_tokens(const TokenList& tokens);
    void keep_unknown_runs_whole();

    bool whole_pieces_, over_chars_, has_priorities_;
    Fallback fallback_;
    PairTable pairs_;
    WholeChars whole_chars_;

    // Each of these two is null where it would be wrong, or of no use.
    std::shared_ptr<SeamFilter> wide_seams_ = std::make_shared<SeamFilter>();
    std::shared_ptr<ByteSeams> byte_seams_;

    // These are indexed by symbol.
    std::vector<TokenId> ids_;
    std::vector<uint32_t> sizes_;
    std::vector<std::array<Symbol, 2>> children_;  // kNoMerge for bytes, and for what is never made
    Symbol first_merge_ = kByteSymbols;
    size_t merges_across_words_ = 0;

    UnreachableTokens unreachable_;
    Lazy<TokenIndex> reachable_;
};

}  // namespace tokmill
