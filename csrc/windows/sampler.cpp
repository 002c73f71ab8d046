#include "windows/sampler.h"

#include "base/errors.h"
#include "base/mapped_file.h"
#include "windows/order.h"

namespace tokmill {

void WindowSource::read(uint64_t start, size_t length, int64_t* inputs, int64_t* targets) const {
    tokens->read_window(start, length, inputs, targets);
    if (loss_mask == nullptr) return;
    std::vector<int64_t> mask(length);
    loss_mask->widen(start + 1, length, mask.data());
    for (size_t i = 0; i < length; ++i) targets[i] = mask[i] != 0 ? targets[i] : kIgnoredTarget;
}

Sampler::Sampler(std::vector<WindowSource> sources, std::vector<uint64_t> shares, Order order,
                 uint64_t seed, size_t length)
    : sources_(std::move(sources)),
      shares_(std::move(shares)),
      order_(order),
      seed_(seed),
      length_(length) {
    if (shares_.size() + 1 != sources_.size())
        throw InputError("each source but the last needs a share");
    for (const WindowSource& source : sources_) {
        if (source.windows == 0 ||
            (!source.starts.empty() && source.starts.size() != source.windows)) {
            throw InputError("a source has no windows, or miscounts them");
        }
        total_windows_ += source.windows;
    }
}

Sample Sampler::locate(uint64_t sample) const {
    Turn turn =
        order_ == Order::kSequential ? Turn{0, sample % total_windows_} : deal(shares_, sample);
    while (order_ == Order::kSequential && turn.index >= sources_[turn.source].windows) {
        turn.index -= sources_[turn.source++].windows;
    }
    const WindowSource& source = sources_[turn.source];
    const uint64_t key = draw(scramble(seed_), turn.source);
    uint64_t window = turn.index;
    if (order_ == Order::kRandom) {
        window = draw_below(key, turn.index, source.windows);
    } else if (order_ == Order::kShuffled) {
        const uint64_t epoch = turn.index / source.windows;
        window = permute(draw(key, epoch), turn.index % source.windows, source.windows);
    }
    return {turn.source, source.starts.empty() ? window * source.stride
                                               : static_cast<uint64_t>(source.starts[window])};
}

void Sampler::read_ahead(uint64_t first, size_t rows) const {
    for (size_t row = 0; row < rows; ++row) {
        const auto [source, start] = locate(first + row);
        sources_[source].tokens->read_ahead(start, length_ + 1);
        if (const TokenStream* mask = sources_[source].loss_mask)
            mask->read_ahead(start, length_ + 1);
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
        sources_[next.source].tokens->prefetch(next.start, std::min<size_t>(length_, 1024));
        sources_[sample.source].read(sample.start, length_, inputs + row * length_,
                                     targets + row * length_);
    }

    if (cold) read_ahead(next_first, rows);
    cold_batches_ = disk_faults() != faults ? kBatchesAfterFault : std::max(cold_batches_ - 1, 0);
}

}  // namespace tokmill
