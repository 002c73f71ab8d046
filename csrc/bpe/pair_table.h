// What each pair of neighbours merges into.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/hash.h"
#include "base/pages.h"
#include "base/types.h"

namespace tokmill {

// What merging works on. Symbols 0 to 255 are the bytes, and the rest are numbered by priority, so
// one number says both what a pair becomes and how soon. Ids, with their gaps, come in at the end.
using Symbol = uint32_t;
inline constexpr unsigned kSymbolBits = 21;
inline constexpr Symbol kNoMerge = (1U << kSymbolBits) - 1;

// Merging is bound by the cache misses of these lookups, so a pair's bucket is one cache line.
// About half of them find nothing, so the line is searched without a branch.
class PairTable {
public:
    PairTable(size_t likely_pairs, size_t max_pairs);

    // A lookup in two halves, so that other work can go on while its bucket is loaded.
    struct Query {
        uint64_t key;
        size_t bucket;
    };

    Query ask(uint64_t left, uint64_t right) const {
        const uint64_t pair = left << kSymbolBits | right;
        const size_t bucket = multiply_wide(fold_multiply(pair ^ seed_, kGoldenRatio), size_).high;
        prefetch(buckets_.as<Bucket>() + bucket);
        return {pair << kSymbolBits, bucket};
    }

    Symbol answer(Query query) const {
        // An entry is the key above the result, so XOR with its own key leaves the result, and
        // XOR with any other key leaves more than kNoMerge.
        for (const Bucket* bucket = buckets_.as<Bucket>() + query.bucket;; ++bucket) {
            uint64_t best = kNoMerge;
            for (const uint64_t entry : *bucket) best = std::min(best, entry ^ query.key);
            if ((bucket->back() == 0) | (best != kNoMerge)) return static_cast<Symbol>(best);
        }
    }

    // For a pair that is not two bytes.
    Symbol find(Symbol left, Symbol right) const { return answer(ask(left, right)); }

    // The same for two adjacent bytes, which is where every merge starts.
    Symbol find_bytes(const uint8_t* two) const { return byte_pairs_[load<uint16_t>(two)]; }

    Symbol find_any(Symbol left, Symbol right) const {
        return (left | right) < 256 ? byte_pairs_[left | right << 8] : find(left, right);
    }

    // The pair must be new.
    void add(Symbol left, Symbol right, Symbol merged);

    // Symbols of equal priority must merge leftmost first, so all their pairs give the first of
    // them. These two keep and find what such a pair really makes.
    void add_tie(Symbol left, Symbol right, Symbol merged);
    Symbol untie(Symbol found, Symbol left, Symbol right) const {
        if (ties_ == nullptr) [[likely]]
            return found;
        const Symbol merged = ties_->find_any(left, right);
        return merged == kNoMerge ? found : merged;
    }

private:
    // A full bucket overflows into the next. Zero is an empty entry: it would be the pair of two
    // zero bytes, and pairs of bytes are kept apart.
    using Bucket = std::array<uint64_t, 8>;

    size_t size_, max_pairs_;
    uint64_t seed_ = kProcessSeed[0];
    Pages buckets_;
    std::vector<Symbol> byte_pairs_;
    std::unique_ptr<PairTable> ties_;
};

}  // namespace tokmill
