#include "vocab/pair_table.h"

#include <bit>

#include "base/hash.h"

namespace tokmill {

// Cuckoo insertion succeeds while the table is under half full.
PairTable::PairTable(size_t max_pairs)
    : size_(std::bit_ceil(max_pairs * 9 / 4 + 16)), byte_pairs_(1 << 16, kNoMerge) {
    reset();
}

// Starts empty with new hash functions, and with more room if several have failed.
void PairTable::reset() {
    if (++attempts_ % 4 == 0) size_ *= 2;
    shift_ = 64U - static_cast<unsigned>(std::countr_zero(size_));
    for (size_t way = 0; way < 2; ++way)
        multipliers_[way] = scramble(kProcessSeed[way] + attempts_) | 1;
    entries_ = Pages(size_ * sizeof(uint64_t));
    std::fill_n(entries_.as<uint64_t>(), size_, kEmpty);
}

// Returns the entry that is left without a place, or kEmpty.
uint64_t PairTable::try_add(uint64_t entry) {
    constexpr int kMaxEvictions = 500;
    auto* entries = entries_.as<uint64_t>();
    size_t at = place(entry, entries[place(entry, 0)] == kEmpty ? 0 : 1);
    for (int evictions = 0; evictions < kMaxEvictions && entry != kEmpty; ++evictions) {
        std::swap(entry, entries[at]);
        at ^= place(entry, 0) ^ place(entry, 1);
    }
    return entry;
}

void PairTable::add(Symbol left, Symbol right, Symbol merged) {
    if (left < 256 && right < 256) {
        byte_pairs_[left | right << 8] = merged;
        return;
    }
    const uint64_t homeless = try_add(key_of(left, right) | merged);
    if (homeless == kEmpty) return;
    std::vector<uint64_t> all(entries_.as<uint64_t>(), entries_.as<uint64_t>() + size_);
    std::erase(all, kEmpty);
    all.push_back(homeless);
    do {
        reset();
    } while (!std::ranges::all_of(all, [&](uint64_t entry) { return try_add(entry) == kEmpty; }));
}

}  // namespace tokmill
