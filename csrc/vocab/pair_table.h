// What each pair of neighbours merges into.
#pragma once

#include <algorithm>
#include <vector>

#include "base/pages.h"
#include "base/types.h"

namespace tokmill {

// What merging works on. Symbols 0 to 255 are the bytes, and the rest are numbered by priority, so
// one number says both what a pair becomes and how soon. Ids, with their gaps, come in at the end.
using Symbol = uint32_t;
inline constexpr unsigned kSymbolBits = 21;
inline constexpr Symbol kNoMerge = (1U << kSymbolBits) - 1;

// About half of all lookups find nothing, so a branch on the result would be mispredicted all the
// time. This is a cuckoo table: a pair is in one of two places, and a lookup reads both.
class PairTable {
public:
    explicit PairTable(size_t max_pairs);

    // The pair must be new.
    void add(Symbol left, Symbol right, Symbol merged);

    Symbol find(Symbol left, Symbol right) const {
        // An entry is the key above the result, so XOR with its own key leaves the result, and
        // XOR with any other key leaves more than kNoMerge.
        const uint64_t key = key_of(left, right);
        const auto* entries = entries_.as<const uint64_t>();
        const uint64_t best = std::min(entries[place(key, 0)] ^ key, entries[place(key, 1)] ^ key);
        return static_cast<Symbol>(std::min<uint64_t>(best, kNoMerge));
    }

    // The same for two adjacent bytes, which is where every merge starts.
    Symbol find_bytes(const uint8_t* two) const { return byte_pairs_[load<uint16_t>(two)]; }

private:
    static constexpr uint64_t kEmpty = ~uint64_t{0};

    static uint64_t key_of(uint64_t left, uint64_t right) {
        return (left << kSymbolBits | right) << kSymbolBits;
    }
    size_t place(uint64_t key, size_t way) const {
        return (key >> kSymbolBits) * multipliers_[way] >> shift_;
    }

    void reset();
    uint64_t try_add(uint64_t entry);

    size_t size_;
    unsigned shift_ = 0;
    uint64_t attempts_ = 0;
    uint64_t multipliers_[2] = {};
    Pages entries_;
    std::vector<Symbol> byte_pairs_;
};

}  // namespace tokmill
