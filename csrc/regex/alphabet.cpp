#include "regex/alphabet.h"

#include <array>

namespace tokmill {
namespace {

// There are at most as many classes as runs, and a class with a flag must fit 16 bits.
constexpr size_t kMaxRuns = 30'000;
constexpr size_t kMaxSets = 1024;
constexpr size_t kFirstPlane = 0x10000;

std::vector<uint32_t> find_run_starts(const std::vector<CharSet>& sets) {
    std::vector<uint32_t> starts{0}, merged;
    for (const CharSet& set : sets) {
        merged.clear();
        std::ranges::set_union(starts, set.flips(), std::back_inserter(merged));
        starts.swap(merged);
        if (starts.size() > kMaxRuns) throw PatternTooLarge();
    }
    if (starts.back() == CharSet::kEnd) starts.pop_back();
    return starts;
}

}  // namespace

Alphabet::Alphabet(const std::vector<CharSet>& sets) : examples_{0} {
    if (sets.size() > kMaxSets) throw PatternTooLarge();
    run_starts_ = find_run_starts(sets);
    run_classes_.resize(run_starts_.size());

    // Each set in turn divides every class into its members and the rest.
    for (const CharSet& set : sets) {
        constexpr Class kUnused = 0xFFFF;
        std::vector<std::array<Class, 2>> halves(size(), {kUnused, kUnused});
        examples_.clear();
        size_t flips = 0;
        for (size_t run = 0; run < run_starts_.size(); ++run) {
            if (flips < set.flips().size() && set.flips()[flips] == run_starts_[run]) ++flips;
            Class& half = halves[run_classes_[run]][flips % 2];
            if (half == kUnused) {
                half = static_cast<Class>(size());
                examples_.push_back(run_starts_[run]);
            }
            run_classes_[run] = half;
        }
    }

    for (size_t run = 0; direct_.size() < kFirstPlane; ++run) {
        const size_t end = run + 1 < run_starts_.size() ? run_starts_[run + 1] : kFirstPlane;
        direct_.resize(std::min(end, kFirstPlane), run_classes_[run]);
    }
}

Alphabet::Class Alphabet::search(char32_t code) const {
    const auto later = std::ranges::upper_bound(run_starts_, uint32_t{code});
    return run_classes_[static_cast<size_t>(later - run_starts_.begin()) - 1];
}

}  // namespace tokmill
