#include "bpe/pair_table.h"

namespace tokmill {

// With 3.5 pairs to a bucket, under 3 buckets in 100 are full. The spare ones at the end could take
// every pair, so overflow never wraps round, and untouched they cost nothing.
PairTable::PairTable(size_t likely_pairs, size_t max_pairs)
    : size_(likely_pairs * 2 / 7 + 1),
      max_pairs_(max_pairs),
      buckets_((size_ + max_pairs / 8 + 1) * sizeof(Bucket)),
      byte_pairs_(1 << 16, kNoMerge) {}

void PairTable::add(Symbol left, Symbol right, Symbol merged) {
    if (left < 256 && right < 256) {
        byte_pairs_[left | right << 8] = merged;
        return;
    }
    const Lookup lookup = start_lookup(left, right);
    Bucket* bucket = buckets_.as<Bucket>() + (lookup.bucket - buckets_.as<Bucket>());
    while (bucket->is_full()) ++bucket;
    const auto unused = static_cast<size_t>(std::ranges::count(bucket->lows, 0U));
    const size_t entry = bucket->lows.size() - unused;
    bucket->lows[entry] = lookup.key[0] | merged;
    bucket->highs[entry] = lookup.key[1];
}

void PairTable::add_tie(Symbol left, Symbol right, Symbol merged) {
    if (ties_ == nullptr) ties_ = std::make_unique<PairTable>(size_ * 7 / 2, max_pairs_);
    ties_->add(left, right, merged);
}

}  // namespace tokmill
