// What each pair of neighbours merges into.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/hash.h"
#include "base/pages.h"
#include "base/types.h"
#include "simd/keep_loop.h"

namespace tokmill {

// What merging works on. Symbols 0 to 255 are the bytes, and the rest are numbered by priority, so
// one number says both what a pair becomes and how soon. Ids, with their gaps, come in at the end.
using Symbol = uint32_t;
inline constexpr unsigned kSymbolBits = 21;
inline constexpr Symbol kNoMerge = (1U << kSymbolBits) - 1;

// Merging is bound by the cache misses of these lookups, so a pair's bucket is one cache line.
// About half of them find nothing, so the line is searched without a branch.
class PairTable {
    // An entry is two words: 32 bits of the pair, and its other ten above the result. Zeros are an
    // empty entry: they would be the pair of two zero bytes, and pairs of bytes are kept apart.
    struct Bucket {
        std::array<int32_t, 8> tags, results;

        // Then it overflows into the next.
        bool is_full() const { return results.back() != 0; }

        // Only the pair's own entry comes out below kNoMerge.
        Symbol find(int32_t tag, int32_t rest) const {
            constexpr auto kNone = static_cast<int32_t>(kNoMerge);
            int32_t best = kNone;
            TOKMILL_KEEP_LOOP
            for (size_t i = 0; i < tags.size(); ++i) {
                best = std::min(best, (results[i] ^ rest) | (tags[i] == tag ? 0 : kNone));
            }
            return static_cast<Symbol>(best);
        }
    };

public:
    PairTable(size_t likely_pairs, size_t max_pairs);

    // A lookup in two halves, so that other work can go on while its bucket is loaded.
    struct Query {
        const Bucket* bucket;
        int32_t tag, rest;
    };

    Query ask(uint64_t left, uint64_t right) const {
        const uint64_t pair = left << kSymbolBits | right;
        const uint64_t hash = static_cast<uint32_t>(fold_multiply(pair ^ seed_, kGoldenRatio));
        const Bucket* bucket = buckets_.as<Bucket>() + (hash * size_ >> 32);
        prefetch(bucket);
        return {bucket, static_cast<int32_t>(pair),
                static_cast<int32_t>(pair >> 32 << kSymbolBits)};
    }

    static Symbol answer(const Query& query) {
        for (const Bucket* bucket = query.bucket;; ++bucket) {
            const Symbol found = bucket->find(query.tag, query.rest);
            if (!bucket->is_full() || found != kNoMerge) [[likely]]
                return found;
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
    size_t size_, max_pairs_;
    uint64_t seed_ = kProcessSeed[0];
    Pages buckets_;
    std::vector<Symbol> byte_pairs_;
    std::unique_ptr<PairTable> ties_;
};

}  // namespace tokmill
