#include "regex/regex.h"

namespace tokmill {
namespace {

// Compiling and destroying both recurse, perhaps on a small stack.
constexpr size_t kMaxDepth = 250;

Regex::Ptr make(Regex::Kind kind, std::vector<Regex::Ptr> items = {}) {
    auto regex = std::make_shared<Regex>();
    regex->kind = kind;
    regex->items = std::move(items);
    for (const Regex::Ptr& item : regex->items) {
        if (item == nullptr) throw InputError("a part of the pattern is missing");
        regex->depth = std::max(regex->depth, item->depth + 1);
    }
    if (regex->depth > kMaxDepth) throw PatternTooLarge();
    return regex;
}

}  // namespace

Regex::Ptr Regex::one_of(CharSet chars) {
    Ptr regex = make(kChar);
    regex->chars = std::move(chars);
    regex->can_be_empty = false;
    return regex;
}

Regex::Ptr Regex::sequence(std::vector<Ptr> items) {
    Ptr regex = make(kSequence, std::move(items));
    regex->can_be_empty = std::ranges::all_of(regex->items, &Regex::can_be_empty);
    return regex;
}

Regex::Ptr Regex::choice(std::vector<Ptr> items) {
    Ptr regex = make(kChoice, std::move(items));
    regex->can_be_empty = std::ranges::any_of(regex->items, &Regex::can_be_empty);
    return regex;
}

Regex::Ptr Regex::repeat(Ptr item, uint32_t least, std::optional<uint32_t> most, bool greedy) {
    Ptr regex = make(kRepeat, {std::move(item)});
    regex->least = least;
    regex->most = most;
    regex->greedy = greedy;
    regex->can_be_empty = least == 0 || regex->items[0]->can_be_empty;
    return regex;
}

Regex::Ptr Regex::atomic(Ptr item) {
    Ptr regex = make(kAtomic, {std::move(item)});
    regex->can_be_empty = regex->items[0]->can_be_empty;
    return regex;
}

Regex::Ptr Regex::look_ahead(Ptr item, bool negated) {
    Ptr regex = make(kAhead, {std::move(item)});
    regex->negated = negated;
    return regex;
}

Regex::Ptr Regex::look_behind(CharSet chars, bool negated) {
    Ptr regex = make(kBehind);
    regex->chars = std::move(chars);
    regex->negated = negated;
    return regex;
}

}  // namespace tokmill
