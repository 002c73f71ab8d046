#include "unicode/classes.h"

#include <algorithm>
#include <iterator>

namespace tokmill {
namespace {

// A run lasts until the next one's first code point.
struct ClassRun {
    char32_t first;
    uint8_t kind;
};

#include "unicode/class_table.inc"

}  // namespace

const std::array<CharClass, kDirectCodePoints> kDirectClasses = [] {
    std::array<CharClass, kDirectCodePoints> classes{};
    for (const ClassRun* run = kClassRuns; run->first < kDirectCodePoints; ++run) {
        const char32_t end = std::min(run[1].first, kDirectCodePoints);
        std::fill_n(&classes[run->first], end - run->first, static_cast<CharClass>(run->kind));
    }
    return classes;
}();

CharClass search_class(char32_t code) {
    const ClassRun* next = std::ranges::upper_bound(kClassRuns, code, {}, &ClassRun::first);
    return static_cast<CharClass>(std::prev(next)->kind);
}

}  // namespace tokmill
