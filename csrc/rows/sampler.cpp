#include "rows/sampler.h"

#include "base/errors.h"
#include "base/mapped_file.h"
#include "rows/order.h"

namespace tokmill {

void WindowSet::read(uint64_t start, size_t length, int64_t* inputs, int64_t* targets) const {
    tokens->read_window(start, length, inputs, targets);
    if (loss_mask == nullptr) return;
    std::vector<int64_t> mask(length);
    loss_mask->widen(start + 1, length, mask.data());
    for (size_t i = 0; i < length; ++i) targets[i] = mask[i] != 0 ? targets[i] : kIgnoredTarget;
}

Sampler::Sampler(std::vector<WindowSet> sets, std::vector<uint64_t> shares, Order order,
                 uint64_t seed, size_t length)
    : sets_(std::move(sets)),
      shares_(std::move(shares)),
      order_(order),
      seed_(seed),
      length_(length) {
    if (shares_.size() + 1 != sets_.size())
        throw InputError("each set of windows but the last needs a share");
    for (const WindowSet& set : sets_) {
        if (set.windows == 0 || (!set.starts.empty() && set.starts.size() != set.windows)) {
            throw InputError("a set of windows has no windows, or miscounts them");
        }
        total_windows_ += set.windows;
    }
}

Sample Sampler::locate(uint64_t sample) const {
    Turn turn =
        order_ == Order::kSequential ? Turn{0, sample % total_windows_} : deal(shares_, sample);
    while (order_ == Order::kSequential && turn.index >= sets_[turn.set].windows) {
        turn.index -= sets_[turn.set++].windows;
    }
    const WindowSet& set = sets_[turn.set];
    const uint64_t key = draw(scramble(seed_), turn.set);
    uint64_t window = turn.index;
    if (order_ == Order::kRandom) {
        window = draw_below(key, turn.index, set.windows);
    } else if (order_ == Order::kShuffled) {
        const uint64_t epoch = turn.index / set.windows;
        window = permute(draw(key, epoch), turn.index % set.windows, set.windows);
    }
    return {turn.set,
            set.starts.empty() ? window * set.stride : static_cast<uint64_t>(set.starts[window])};
}

void Sampler::read_ahead(uint64_t first, size_t rows) const {
    for (size_t row = 0; row < rows; ++row) {
        const auto [set, start] = locate(first + row);
        sets_[set].tokens->read_ahead(start, length_ + 1);
        if (const TokenStream* mask = sets_[set].loss_mask) mask->read_ahead(start, length_ + 1);
    }
}

void Sampler::fill(uint64_t first, size_t rows, uint64_t next_first, int64_t* inputs,
                   int64_t* targets) const {
    // A system call for each row would double the cost of a batch that is already in memory, so
    // reading ahead is on only while the disk has lately been needed.
    constexpr int kBatchesAfterFault = 16;
    const uint64_t faults = disk_faults();
    const bool cold = cold_batches_ > 0;
    if (cold) read_ahead(first, rows);

    Sample next = locate(first);
    for (size_t row = 0; row < rows; ++row) {
        const Sample sample = std::exchange(next, locate(first + row + 1));
        sets_[next.set].tokens->prefetch(next.start, std::min<size_t>(length_, 1024));
        sets_[sample.set].read(sample.start, length_, inputs + row * length_,
                               targets + row * length_);
    }

    if (cold) read_ahead(next_first, rows);
    cold_batches_ = disk_faults() != faults ? kBatchesAfterFault : std::max(cold_batches_ - 1, 0);
}

}  // namespace tokmill
