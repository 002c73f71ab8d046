// Maps sample number k to a row. Everything here is integer arithmetic on the seed and k, so it
// gives the same on every platform, and users' saved loader states rely on it never changing.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "rows/weight_schedule.h"

namespace tokmill {

// The index-th number of the stream that `key` names.
constexpr uint64_t draw(uint64_t key, uint64_t index) {
    return scramble(key + (index + 1) * kGoldenRatio);
}

// Returns a uniform number below `limit`, but for a bias of limit / 2^64.
inline uint64_t draw_below(uint64_t key, uint64_t index, uint64_t limit) {
    return multiply_wide(draw(key, index), limit).high;
}

// Item `index` of a permutation of 0 to size - 1. A Feistel network permutes a power of four, and
// is applied again until it lands in range: under four times on average.
constexpr uint64_t permute(uint64_t key, uint64_t index, uint64_t size) {
    constexpr uint64_t kRounds = 8;
    const unsigned half_bits = (static_cast<unsigned>(std::bit_width(size - 1)) + 1) / 2;
    const uint64_t half_mask = (uint64_t{1} << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits, right = index & half_mask;
        for (uint64_t round = 0; round < kRounds; ++round) {
            left = std::exchange(right, left ^ (draw(key, right * kRounds + round) & half_mask));
        }
        index = left << half_bits | right;
    } while (index >= size);
    return index;
}

enum class Order : uint8_t { kRandom, kShuffled, kSequential };

// One store's rows, as the order sees them.
struct StoreRows {
    uint64_t rows;
    uint64_t stream;  // names its random numbers
    uint64_t taken;   // how many samples it gave before sample 0
    // The store's earlier sizes, if it grew during that epoch. The epoch goes through the rows of
    // each size before those that came later, so that it neither repeats nor misses one.
    std::vector<uint64_t> earlier_sizes = {};
};

// An inner node of the tree that samples go down, whose leaves are the stores. Nodes are numbered
// stores first and then inner nodes, each after its children, so the last is the root.
struct TreeNode {
    uint64_t share;  // that of the left child, in 2^-64ths, evenly spaced
    size_t left, right;
    uint64_t head_start = 0;  // what the left child is owed before sample 0, in 2^-64ths
};

// The row that a sample maps to.
struct Pick {
    size_t store;
    uint64_t row;
};

// Maps each sample number to a store and one of its rows.
class RowPicker {
public:
    // Each run of `batch_size` samples is permuted, so that a rank's part of a global batch does
    // not fall into step with the tree. Sequential order takes the stores in turn, and uses
    // neither. `weights`, if given, take the place of the tree.
    RowPicker(std::vector<StoreRows> stores, std::vector<TreeNode> nodes, Order order,
              uint64_t seed, uint64_t batch_size, uint64_t first_step = 0,
              std::shared_ptr<const WeightSchedule> weights = nullptr);

    size_t store_count() const { return stores_.size(); }
    Pick pick(uint64_t sample) const;

private:
    Pick in_turn(uint64_t sample) const;
    // Returns the store, and how many samples it was assigned before this one.
    std::pair<size_t, uint64_t> assign(uint64_t sample) const;

    std::vector<StoreRows> stores_;
    std::vector<TreeNode> nodes_;
    std::shared_ptr<const WeightSchedule> weights_;
    Order order_;
    uint64_t key_, batch_size_, first_step_;
    uint64_t total_rows_ = 0, first_pass_rows_ = 0;
};

}  // namespace tokmill
