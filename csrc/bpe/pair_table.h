// What each pair of neighbours merges into.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <vector>

#include "base/hash.h"
#include "base/pages.h"
#include "base/types.h"
#include "simd/keep_loop.h"

namespace tokmill {

// A symbol is the unit of merging. Symbols 0 to 255 are the bytes, and the rest are numbered by
// priority, so one number says both what a pair becomes and how soon. Symbols become ids, which may
// have gaps, only at the end.
using Symbol = uint32_t;
inline constexpr unsigned kSymbolBits = 21;
inline constexpr Symbol kNoMerge = (1U << kSymbolBits) - 1;

// A hash table from a pair of symbols to the symbol that they merge into. Lookups often miss the
// CPU's caches, so a pair's bucket is one cache line.
// About half of them find nothing, so the line is searched without a branch.
class PairTable {
    // Eight entries. Each is 64 bits, with the pair in the high bits and its result in the low
    // ones, and its two halves are stored apart. Zero is an empty entry: it would be the pair of
    // two zero bytes, and pairs of bytes are not kept here.
    struct Bucket {
        std::array<uint32_t, 8> lows, highs;

        // A full bucket overflows into the next.
        bool is_full() const { return lows.back() != 0; }

        // XOR with its own key leaves an entry's result, and any other key leaves more.
        Symbol find(uint32_t low, uint32_t high) const {
            Symbol best = kNoMerge;
            TOKMILL_KEEP_LOOP
            for (size_t i = 0; i < lows.size(); ++i) {
                const uint32_t if_other = 0U - static_cast<uint32_t>(highs[i] != high);
                const Symbol result = (lows[i] ^ low) | if_other;
                best = result < best ? result : best;
            }
            return best;
        }
    };

public:
    PairTable(size_t likely_pairs, size_t max_pairs);

    // A lookup in progress. Other work can run between start_lookup() and finish_lookup(), while
    // the bucket loads.
    struct Lookup {
        const Bucket* bucket;
        std::array<uint32_t, 2> key;  // an entry with no result
    };

    Lookup start_lookup(uint64_t left, uint64_t right) const {
        constexpr uint64_t kSpread = kGoldenRatio >> kSymbolBits | 1;
        const uint64_t key = (left << kSymbolBits | right) << kSymbolBits;
        const uint64_t hash = (key ^ seed_) * kSpread >> 32;
        const Bucket* bucket = buckets_.as<Bucket>() + (hash * size_ >> 32);
        prefetch(bucket);
        return {bucket, std::bit_cast<std::array<uint32_t, 2>>(key)};
    }

    static Symbol finish_lookup(const Lookup& lookup) {
        for (const Bucket* bucket = lookup.bucket;; ++bucket) {
            const Symbol found = bucket->find(lookup.key[0], lookup.key[1]);
            if (!bucket->is_full() || found != kNoMerge) [[likely]]
                return found;
        }
    }

    // Returns what a pair merges into, or kNoMerge. The pair must not be two bytes.
    Symbol find(Symbol left, Symbol right) const {
        return finish_lookup(start_lookup(left, right));
    }

    // The same for two adjacent bytes, which is where every merge starts.
    Symbol find_bytes(const uint8_t* two) const { return byte_pairs_[load<uint16_t>(two)]; }

    Symbol find_any(Symbol left, Symbol right) const {
        return (left | right) < 256 ? byte_pairs_[left | right << 8] : find(left, right);
    }

    // The pair must be new.
    void add(Symbol left, Symbol right, Symbol merged);

    // Symbols of equal priority must merge leftmost first, so all their pairs give the first of
    // them. add_tie() stores, and untie() finds, what such a pair really makes.
    void add_tie(Symbol left, Symbol right, Symbol merged);
    Symbol untie(Symbol found, Symbol left, Symbol right) const {
        if (ties_ == nullptr) [[likely]]
            return found;
        const Symbol merged = ties_->find_any(left, right);
        return merged == kNoMerge ? found : merged;
    }

private:
    size_t size_, max_pairs_;
    uint64_t seed_ = kProcessSeed[0];
    Pages buckets_;
    std::vector<Symbol> byte_pairs_;
    std::unique_ptr<PairTable> ties_;
};

}  // namespace tokmill
