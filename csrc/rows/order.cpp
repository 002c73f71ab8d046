#include "rows/order.h"

#include "base/errors.h"

namespace tokmill {
namespace {

// The random stream that shuffles each global batch. No store uses this number.
constexpr uint64_t kBatchStream = ~uint64_t{1};

// How many of the first samples go to a node's left child.
uint64_t gone_left_of(uint64_t samples, const TreeNode& parent) {
    const auto product = multiply_wide(samples, parent.share);
    const bool carries = product.low + parent.head_start < product.low;
    return product.high + (carries ? 1 : 0);
}

uint64_t shuffled_row(const StoreRows& store, uint64_t key, uint64_t index) {
    const uint64_t epoch = index / store.rows, place = index % store.rows;
    uint64_t start = 0, end = store.rows;
    if (epoch == store.taken / store.rows) {
        const auto later = std::ranges::upper_bound(store.earlier_sizes, place);
        if (later != store.earlier_sizes.begin()) start = *(later - 1);
        if (later != store.earlier_sizes.end()) end = *later;
    }
    return start + permute(draw(key, epoch) + start, place - start, end - start);
}

}  // namespace

RowPicker::RowPicker(std::vector<StoreRows> stores, std::vector<TreeNode> nodes, Order order,
                     uint64_t seed, uint64_t batch_size, uint64_t first_step,
                     std::shared_ptr<const WeightSchedule> weights)
    : stores_(std::move(stores)),
      nodes_(std::move(nodes)),
      weights_(std::move(weights)),
      order_(order),
      key_(scramble(seed)),
      batch_size_(batch_size),
      first_step_(first_step) {
    if (nodes_.size() + 1 != stores_.size()) throw InputError("n stores need n - 1 nodes");
    if (weights_ && weights_->store_count() != stores_.size())
        throw InputError("the weights are for other stores");
    for (size_t i = 0; i < nodes_.size(); ++i) {
        if (std::max(nodes_[i].left, nodes_[i].right) >= stores_.size() + i)
            throw InputError("a node must come after its children");
    }
    for (const StoreRows& store : stores_) {
        if (store.rows == 0 || total_rows_ + store.rows < total_rows_)
            throw InputError("a store has no rows, or too many");
        const auto& sizes = store.earlier_sizes;
        if (!std::ranges::is_sorted(sizes) || (!sizes.empty() && sizes.back() > store.rows))
            throw InputError("a store can only have grown");
        total_rows_ += store.rows;
        first_pass_rows_ += store.rows - std::min(store.taken, store.rows);
    }
}

Pick RowPicker::in_turn(uint64_t sample) const {
    const bool is_first_pass = sample < first_pass_rows_;
    uint64_t index = is_first_pass ? sample : (sample - first_pass_rows_) % total_rows_;
    for (size_t store = 0;; ++store) {
        const uint64_t rows = stores_[store].rows;
        const uint64_t first = is_first_pass ? std::min(stores_[store].taken, rows) : 0;
        if (index < rows - first) return {store, first + index};
        index -= rows - first;
    }
}

std::pair<size_t, uint64_t> RowPicker::assign(uint64_t sample) const {
    if (batch_size_ > 1) {
        const uint64_t step = sample / batch_size_;
        const uint64_t key = draw(draw(key_, kBatchStream), first_step_ + step);
        sample = step * batch_size_ + permute(key, sample % batch_size_, batch_size_);
    }
    if (weights_) return weights_->assign(sample);
    size_t node = stores_.size() + nodes_.size() - 1;
    while (node >= stores_.size()) {
        const TreeNode& parent = nodes_[node - stores_.size()];
        const uint64_t gone_left = gone_left_of(sample, parent);
        const bool goes_left = gone_left_of(sample + 1, parent) > gone_left;
        node = goes_left ? parent.left : parent.right;
        sample = goes_left ? gone_left : sample - gone_left;
    }
    return {node, sample};
}

Pick RowPicker::pick(uint64_t sample) const {
    if (order_ == Order::kSequential) return in_turn(sample);
    const auto [store, assigned] = assign(sample);
    const StoreRows& picked = stores_[store];
    const uint64_t key = draw(key_, picked.stream), index = picked.taken + assigned;
    if (order_ == Order::kRandom) return {store, draw_below(key, index, picked.rows)};
    return {store, shuffled_row(picked, key, index)};
}

}  // namespace tokmill
