#include "unicode/classes.h"

#include <algorithm>
#include <iterator>

namespace tokmill {
namespace {

// A run of code points with one value. It ends at the next run's first code point.
struct ClassRun {
    char32_t first;
    CharTraits traits;
};

#include "unicode/class_table.inc"

}  // namespace

const std::array<CharTraits, kDirectCodePoints> kDirectTraits = [] {
    std::array<CharTraits, kDirectCodePoints> traits{};
    for (const ClassRun* run = kClassRuns; run->first < kDirectCodePoints; ++run) {
        const char32_t end = std::min(run[1].first, kDirectCodePoints);
        std::fill_n(&traits[run->first], end - run->first, run->traits);
    }
    return traits;
}();

CharTraits search_traits(char32_t code) {
    const ClassRun* next = std::ranges::upper_bound(kClassRuns, code, {}, &ClassRun::first);
    return std::prev(next)->traits;
}

}  // namespace tokmill
