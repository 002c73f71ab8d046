// Sample numbers to rows of inputs and targets.
#pragma once

#include <atomic>

#include "rows/token_stream.h"

namespace tokmill {

// The target that torch's cross-entropy ignores.
inline constexpr int64_t kIgnoredTarget = -100;

struct WindowSet {
    const TokenStream* tokens = nullptr;
    const TokenStream* loss_mask = nullptr;  // targets are ignored where this is 0
    uint64_t windows = 0;
    uint64_t stride = 1;
    std::span<const int64_t> starts;  // replaces the stride if not empty

    // Fills one row of each.
    void read(uint64_t start, size_t length, int64_t* inputs, int64_t* targets) const;
};

enum class Order : uint8_t { kRandom, kShuffled, kSequential };

struct Sample {
    size_t set;
    uint64_t start;
};

class Sampler {
public:
    // `shares` are as in deal(). Sequential order ignores them, and takes each set in turn.
    Sampler(std::vector<WindowSet> sets, std::vector<uint64_t> shares, Order order, uint64_t seed,
            size_t length);

    size_t length() const { return length_; }
    Sample locate(uint64_t sample) const;

    // Fills `rows` rows from sample `first` on. The next call is expected to start at `next_first`.
    void fill(uint64_t first, size_t rows, uint64_t next_first, int64_t* inputs,
              int64_t* targets) const;

private:
    void read_ahead(uint64_t first, size_t rows) const;

    std::vector<WindowSet> sets_;
    std::vector<uint64_t> shares_;
    Order order_;
    uint64_t seed_;
    size_t length_;
    uint64_t total_windows_ = 0;
    mutable std::atomic<int> cold_batches_ = 1;
};

}  // namespace tokmill
