// Numbers a vocabulary's symbols: the 256 bytes, then what merges make, in order of priority.
//
// A model over characters is merged from bytes too. Merges that rank above all others put each
// character that it knows together, through symbols for its first bytes, which have no id.
#pragma once

#include "bpe/pair_table.h"
#include "bpe/rules.h"
#include "vocab/token_bytes.h"

namespace tokmill {

inline constexpr Symbol kByteSymbols = 256;

// Each symbol's id, size and definition, from which a BpeModel is built.
struct Symbols {
    // The bytes of the symbols lie in `tokens` and `token_bytes`.
    Symbols(const TokenList& tokens, const TokenBytes& token_bytes, const MergeRules& rules);

    // A symbol's bytes, and the constraints on the merge that makes it.
    struct Definition {
        const uint8_t* bytes = nullptr;
        uint32_t left_size = 0;  // where it must be split, or 0 for anywhere
        Symbol priority = 0;     // the first symbol that ties with this one
    };

    // These are indexed by symbol.
    std::vector<TokenId> ids;
    std::vector<uint32_t> sizes;
    std::vector<Definition> definitions;

    Symbol first_merge = kByteSymbols;  // those before it are at most a character

private:
    void add(TokenId id, Bytes bytes, size_t left_size = 0);
    void add_chars(const TokenList& tokens, const MergeRules& rules);
    void add_by_priority(const TokenList& tokens, const MergeRules& rules);
    void add_listed(const MergeList& list, const TokenBytes& token_bytes);

    size_t total_size_ = 0;
};

}  // namespace tokmill
