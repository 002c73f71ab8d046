#include "rows/order.h"

#include "base/errors.h"

namespace tokmill {
namespace {

// No set has this stream.
constexpr uint64_t kGroupStream = ~uint64_t{1};

}  // namespace

Schedule::Schedule(std::vector<RowSet> sets, std::vector<Fork> forks, Order order, uint64_t seed,
                   uint64_t group)
    : sets_(std::move(sets)),
      forks_(std::move(forks)),
      order_(order),
      key_(scramble(seed)),
      group_(group) {
    if (forks_.size() + 1 != sets_.size()) throw InputError("n sets need n - 1 forks");
    for (size_t i = 0; i < forks_.size(); ++i) {
        if (std::max(forks_[i].left, forks_[i].right) >= sets_.size() + i)
            throw InputError("a fork must come after its children");
    }
    for (const RowSet& set : sets_) {
        if (set.rows == 0 || total_rows_ + set.rows < total_rows_)
            throw InputError("a set has no rows, or too many");
        total_rows_ += set.rows;
        first_pass_rows_ += set.rows - std::min(set.taken, set.rows);
    }
}

Pick Schedule::in_turn(uint64_t sample) const {
    const bool is_first_pass = sample < first_pass_rows_;
    uint64_t index = is_first_pass ? sample : (sample - first_pass_rows_) % total_rows_;
    for (size_t set = 0;; ++set) {
        const uint64_t rows = sets_[set].rows;
        const uint64_t first = is_first_pass ? std::min(sets_[set].taken, rows) : 0;
        if (index < rows - first) return {set, first + index};
        index -= rows - first;
    }
}

std::pair<size_t, uint64_t> Schedule::deal(uint64_t sample) const {
    if (group_ > 1) {
        const uint64_t group = sample / group_;
        const uint64_t key = draw(draw(key_, kGroupStream), group);
        sample = group * group_ + permute(key, sample % group_, group_);
    }
    size_t node = sets_.size() + forks_.size() - 1;
    while (node >= sets_.size()) {
        const Fork& fork = forks_[node - sets_.size()];
        const uint64_t gone_left = multiply_wide(sample, fork.share).high;
        const bool goes_left = multiply_wide(sample + 1, fork.share).high > gone_left;
        node = goes_left ? fork.left : fork.right;
        sample = goes_left ? gone_left : sample - gone_left;
    }
    return {node, sample};
}

Pick Schedule::pick(uint64_t sample) const {
    if (order_ == Order::kSequential) return in_turn(sample);
    const auto [set, dealt] = deal(sample);
    const auto [rows, stream, taken] = sets_[set];
    const uint64_t key = draw(key_, stream), index = taken + dealt;
    if (order_ == Order::kRandom) return {set, draw_below(key, index, rows)};
    const uint64_t epoch = index / rows;
    return {set, permute(draw(key, epoch), index % rows, rows)};
}

}  // namespace tokmill
