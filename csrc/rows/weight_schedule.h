// How many samples of each step go to each store of a mixture whose weights change.
// It is integer arithmetic, so every platform agrees, and users' saved states rely on it.
#pragma once

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace tokmill {

class WeightSchedule {
public:
    static constexpr int64_t kOneSample = int64_t{1} << 31;  // the unit of what a store is owed
    static constexpr uint64_t kMaxStep = uint64_t{1} << 31, kMaxBatch = uint64_t{1} << 24;

    // From `step` to the next stage's, each weight goes in a line from `first` to `last`. The final
    // stage keeps `first`. No weight is above kOneSample.
    struct Stage {
        uint64_t step;
        std::vector<uint64_t> first, last;
    };

    // Where the stores stand after some steps.
    struct Tally {
        std::vector<uint64_t> taken;  // by each store
        std::vector<int64_t> owed;
    };

    // Counting begins at `start_step`, when the stores are `owed` so much. Throws InputError.
    WeightSchedule(std::vector<Stage> stages, uint64_t start_step, uint64_t batch,
                   std::vector<int64_t> owed);

    size_t store_count() const { return stages_.front().first.size(); }

    // `steps` counts from `start_step`. The first call for a late step goes through all before it.
    Tally tally_after(uint64_t steps) const;

    // Returns the store that a sample goes to, and how many it was given before. Within a step,
    // each store's samples lie together.
    std::pair<size_t, uint64_t> assign(uint64_t sample) const;

private:
    void seek(uint64_t steps) const;
    void find_shares(uint64_t step) const;
    void take_step() const;

    std::vector<Stage> stages_;
    uint64_t start_step_, batch_;

    // The rest only saves work.
    mutable std::mutex mutex_;
    mutable std::vector<Tally> checkpoints_;
    mutable uint64_t steps_ = 0;
    mutable Tally tally_;                        // after those steps
    mutable std::vector<uint64_t> last_counts_;  // what the last of them gave each store
    mutable std::vector<int64_t> shares_;        // of a sample
    mutable std::vector<size_t> ranking_;
};

}  // namespace tokmill
