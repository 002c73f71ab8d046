#include "rows/weight_schedule.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"

namespace tokmill {
namespace {

constexpr uint64_t kStepsPerCheckpoint = 512;
constexpr size_t kMaxStores = 1 << 15;  // so that rounding never uses up the largest share
constexpr int64_t kMostOwed = WeightSchedule::kOneSample << 24;

bool are_weights(const std::vector<uint64_t>& weights, size_t count) {
    return weights.size() == count && count > 0 && std::ranges::max(weights) > 0 &&
           std::ranges::max(weights) <= WeightSchedule::kOneSample;
}

}  // namespace

WeightSchedule::WeightSchedule(std::vector<Stage> stages, uint64_t start_step, uint64_t batch,
                               std::vector<int64_t> owed)
    : stages_(std::move(stages)), start_step_(start_step), batch_(batch) {
    const size_t count = owed.size();
    bool is_right = count <= kMaxStores && !stages_.empty() && stages_.front().step == 0 &&
                    start_step <= kMaxStep;
    for (size_t i = 0; i < stages_.size(); ++i) {
        const Stage& stage = stages_[i];
        is_right = is_right && are_weights(stage.first, count) && are_weights(stage.last, count) &&
                   stage.step <= kMaxStep && (i == 0 || stages_[i - 1].step < stage.step);
    }
    if (!is_right) throw InputError("the schedule of weights is impossible");
    if (batch == 0 || batch > kMaxBatch)
        throw InputError("with a schedule of weights, a global batch has at most 16,777,216 rows");
    for (int64_t& each : owed) each = std::clamp(each, -kMostOwed, kMostOwed);
    tally_ = {std::vector<uint64_t>(count), std::move(owed)};
    checkpoints_ = {tally_};
    last_counts_.resize(count);
    shares_.resize(count);
}

// The shares add up to one sample exactly, and are 0 only for a weight of 0.
void WeightSchedule::find_shares(uint64_t step) const {
    const auto next = std::ranges::upper_bound(stages_, step, std::less(), &Stage::step);
    const Stage& stage = *(next - 1);
    const bool is_final = next == stages_.end();
    const uint64_t length = is_final ? 1 : next->step - stage.step;
    const uint64_t done = is_final ? 0 : step - stage.step;
    int64_t total = 0, given = 0;
    for (size_t i = 0; i < shares_.size(); ++i) {
        const uint64_t weight = stage.first[i] * (length - done) + stage.last[i] * done;
        total += shares_[i] = static_cast<int64_t>((weight + length - 1) / length);
    }
    for (int64_t& share : shares_) given += share = (share * kOneSample + total - 1) / total;
    *std::ranges::max_element(shares_) -= given - kOneSample;
}

// Each store gets the whole samples that it is owed. The rest go to the stores that would soonest
// be a whole sample behind, which is the quota method of Balinski and Young.
void WeightSchedule::take_step() const {
    find_shares(start_step_ + steps_);
    std::vector<int64_t>& owed = tally_.owed;
    auto left = static_cast<int64_t>(batch_);
    const auto give = [&](size_t store, int64_t samples) {
        last_counts_[store] += static_cast<uint64_t>(samples);
        owed[store] -= samples * kOneSample;
        left -= samples;
    };
    ranking_.clear();
    for (size_t store = 0; store < owed.size(); ++store) {
        last_counts_[store] = 0;
        if (shares_[store] == 0) continue;
        ranking_.push_back(store);
        owed[store] += shares_[store] * static_cast<int64_t>(batch_);
        give(store, std::clamp(owed[store] / kOneSample, int64_t{0}, left));
    }
    const auto is_more_urgent = [&](size_t one, size_t other) {
        if (owed[one] <= 0 || owed[other] <= 0)
            return std::pair(owed[other], one) < std::pair(owed[one], other);
        return std::pair((kOneSample - owed[one]) * shares_[other], one) <
               std::pair((kOneSample - owed[other]) * shares_[one], other);
    };
    while (left > 0) {
        const auto some = ranking_.begin() + std::min(left, static_cast<int64_t>(ranking_.size()));
        std::nth_element(ranking_.begin(), some - 1, ranking_.end(), is_more_urgent);
        std::for_each(ranking_.begin(), some, [&](size_t store) { give(store, 1); });
    }
    for (size_t store = 0; store < owed.size(); ++store) tally_.taken[store] += last_counts_[store];
    if (++steps_ == checkpoints_.size() * kStepsPerCheckpoint) checkpoints_.push_back(tally_);
}

// It ends by taking a step, unless `steps` is 0, so `last_counts_` are then right too.
void WeightSchedule::seek(uint64_t steps) const {
    if (steps > kMaxStep - start_step_)
        throw InputError("a schedule of weights goes up to step 2,147,483,648");
    const size_t checkpoint = std::min<uint64_t>(steps == 0 ? 0 : (steps - 1) / kStepsPerCheckpoint,
                                                 checkpoints_.size() - 1);
    if (steps < steps_ || steps_ < checkpoint * kStepsPerCheckpoint) {
        tally_ = checkpoints_[checkpoint];
        steps_ = checkpoint * kStepsPerCheckpoint;
    }
    while (steps_ < steps) take_step();
}

WeightSchedule::Tally WeightSchedule::tally_after(uint64_t steps) const {
    const std::scoped_lock lock(mutex_);
    seek(steps);
    return tally_;
}

std::pair<size_t, uint64_t> WeightSchedule::assign(uint64_t sample) const {
    const std::scoped_lock lock(mutex_);
    seek(sample / batch_ + 1);
    uint64_t place = sample % batch_;
    size_t store = 0;
    while (place >= last_counts_[store]) place -= last_counts_[store++];
    return {store, tally_.taken[store] - last_counts_[store] + place};
}

}  // namespace tokmill
