#include "rows/order.h"

#include "base/errors.h"

namespace tokmill {
namespace {

// No set has this stream.
constexpr uint64_t kGroupStream = ~uint64_t{1};

// How many of the first samples go to a fork's left child.
uint64_t gone_left_of(uint64_t samples, const Fork& fork) {
    const auto product = multiply_wide(samples, fork.share);
    const bool carries = product.low + fork.head_start < product.low;
    return product.high + (carries ? 1 : 0);
}

uint64_t shuffled_row(const RowSet& set, uint64_t key, uint64_t index) {
    const uint64_t epoch = index / set.rows, place = index % set.rows;
    uint64_t start = 0, end = set.rows;
    if (epoch == set.taken / set.rows) {
        const auto later = std::ranges::upper_bound(set.earlier_sizes, place);
        if (later != set.earlier_sizes.begin()) start = *(later - 1);
        if (later != set.earlier_sizes.end()) end = *later;
    }
    return start + permute(draw(key, epoch) + start, place - start, end - start);
}

}  // namespace

Schedule::Schedule(std::vector<RowSet> sets, std::vector<Fork> forks, Order order, uint64_t seed,
                   uint64_t group, uint64_t first_group,
                   std::shared_ptr<const WeightSchedule> weights)
    : sets_(std::move(sets)),
      forks_(std::move(forks)),
      weights_(std::move(weights)),
      order_(order),
      key_(scramble(seed)),
      group_(group),
      first_group_(first_group) {
    if (forks_.size() + 1 != sets_.size()) throw InputError("n sets need n - 1 forks");
    if (weights_ && weights_->store_count() != sets_.size())
        throw InputError("the weights are for other sets");
    for (size_t i = 0; i < forks_.size(); ++i) {
        if (std::max(forks_[i].left, forks_[i].right) >= sets_.size() + i)
            throw InputError("a fork must come after its children");
    }
    for (const RowSet& set : sets_) {
        if (set.rows == 0 || total_rows_ + set.rows < total_rows_)
            throw InputError("a set has no rows, or too many");
        const auto& sizes = set.earlier_sizes;
        if (!std::ranges::is_sorted(sizes) || (!sizes.empty() && sizes.back() > set.rows))
            throw InputError("a set can only have grown");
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

std::pair<size_t, uint64_t> Schedule::assign(uint64_t sample) const {
    if (group_ > 1) {
        const uint64_t group = sample / group_;
        const uint64_t key = draw(draw(key_, kGroupStream), first_group_ + group);
        sample = group * group_ + permute(key, sample % group_, group_);
    }
    if (weights_) return weights_->assign(sample);
    size_t node = sets_.size() + forks_.size() - 1;
    while (node >= sets_.size()) {
        const Fork& fork = forks_[node - sets_.size()];
        const uint64_t gone_left = gone_left_of(sample, fork);
        const bool goes_left = gone_left_of(sample + 1, fork) > gone_left;
        node = goes_left ? fork.left : fork.right;
        sample = goes_left ? gone_left : sample - gone_left;
    }
    return {node, sample};
}

Pick Schedule::pick(uint64_t sample) const {
    if (order_ == Order::kSequential) return in_turn(sample);
    const auto [set, assigned] = assign(sample);
    const RowSet& picked = sets_[set];
    const uint64_t key = draw(key_, picked.stream), index = picked.taken + assigned;
    if (order_ == Order::kRandom) return {set, draw_below(key, index, picked.rows)};
    return {set, shuffled_row(picked, key, index)};
}

}  // namespace tokmill
