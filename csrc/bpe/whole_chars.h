// Characters that merging can start from, in place of their bytes. In Chinese, two merges in three
// only put a character together.
//
// Say that a character's bytes alone merge into one symbol, and that this is the last and highest
// of their merges. Until it is made, one of those merges is always waiting, so nothing higher is
// made anywhere in the piece. The character is then sure to be made if every merge that could take
// some of its bytes for a neighbour is higher. And having it early changes no choice if every merge
// that uses it is higher too.
#pragma once

#include "bpe/pair_table.h"
#include "unicode/utf8.h"

namespace tokmill {

// Finds the characters that can start as one symbol.
class WholeChars {
public:
    WholeChars();

    // One of the two tokens of a merge.
    struct Side {
        Bytes bytes;
        Symbol symbol;
    };
    // Records a merge. It must be recorded after those that make its two sides.
    void add_merge(Side left, Side right, Symbol merged);

    // The symbol of the character at `at`, which is not ASCII, or 0 if its bytes must be merged.
    Symbol find(Bytes piece, size_t at, Char found) const {
        if (found.code >= kChars) return 0;
        const Symbol symbol = symbol_of(found.code);
        const size_t end = at + found.size;
        const Symbol first_before = at > 0 ? first_splitting_merge(&piece[at - 1]) : kNoMerge;
        const Symbol first_after =
            end < piece.size() ? first_splitting_merge(&piece[end - 1]) : kNoMerge;
        return symbol < std::min(first_before, first_after) ? symbol : 0;
    }

    // The symbol that the character's bytes make when alone, or 0. It must be below U+10000.
    Symbol symbol_of(char32_t code) const { return symbols_.as<Symbol>()[code]; }

private:
    static constexpr char32_t kChars = 0x10000;

    // The lowest merge that joins at these two bytes and takes part of a character from either.
    Symbol first_splitting_merge(const uint8_t* two) const {
        return kNoMerge - splitting_merges_.as<Symbol>()[load<uint16_t>(two)];
    }

    Pages symbols_;           // by code point
    Pages splitting_merges_;  // counted down from kNoMerge, so that untouched pages mean "none"
};

}  // namespace tokmill
