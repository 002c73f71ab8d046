// A parsed pattern. Flags, anchors and named classes have been expanded by the parser.
#pragma once

#include <memory>
#include <optional>

#include "base/errors.h"
#include "regex/char_set.h"

namespace tokmill {

// The pattern is valid, but is more than this engine takes.
struct PatternTooLarge : InputError {
    PatternTooLarge() : InputError("the pattern is too large to run natively") {}
};

// A node of a pattern's syntax tree.
struct Regex {
    using Ptr = std::shared_ptr<Regex>;

    enum Kind : uint8_t { kChar, kSequence, kChoice, kRepeat, kAtomic, kAhead, kBehind };

    // Each throws InputError for a missing item, and PatternTooLarge for deep nesting.
    static Ptr one_of(CharSet chars);
    static Ptr sequence(std::vector<Ptr> items);
    static Ptr choice(std::vector<Ptr> items);  // the first that leads to a match wins
    static Ptr repeat(Ptr item, uint32_t least, std::optional<uint32_t> most, bool greedy);
    static Ptr atomic(Ptr item);  // its first match is never taken back
    static Ptr look_ahead(Ptr item, bool negated);
    static Ptr look_behind(CharSet chars, bool negated);

    Kind kind = kChar;
    CharSet chars;
    std::vector<Ptr> items;
    uint32_t least = 0;
    std::optional<uint32_t> most;
    bool greedy = true;
    bool negated = false;
    bool can_be_empty = true;
    size_t depth = 1;
};

}  // namespace tokmill
