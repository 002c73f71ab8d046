#include "split/cuts.h"

#include <algorithm>

namespace tokmill {
namespace {

constexpr size_t kCharsPerInterruptCheck = 1 << 16;
constexpr size_t kLongestChar = 4;

}  // namespace

size_t CutFinder::reach() const {
    const size_t once_normalized =
        std::max(added_.allowed_after_normalizing.longest(), added_.unprefixed.longest());
    return kLongestChar + std::max({added_.allowed.longest(), added_.disallowed.longest(),
                                    once_normalized * pipeline_.shrinkage()});
}

bool CutFinder::disturbs(const AddedTokenSet& set, const Text& text, size_t at,
                         bool normalized) const {
    if (set.empty()) return false;
    TextVersions versions;
    Buffer<uint8_t> nearby;
    bool sees_enough = true;
    const auto append = [&](size_t begin, size_t end) {
        Bytes side = versions.load(text.slice(begin, end));
        if (normalized) side = pipeline_.normalize(side, Follows::kCut, versions);
        // A normalizer that drops text can leave too little to judge by.
        sees_enough &= end - begin < reach() || side.size() >= set.longest() + kLongestChar;
        nearby.append(side);
    };
    append(at - std::min(at, reach()), at);
    const size_t middle = nearby.size();
    append(at, std::min(text.length(), at + reach()));
    return !sees_enough || middle == 0 || set.is_disturbed_by_cut(nearby.view(), middle);
}

bool CutFinder::is_safe(const Text& text, size_t at, Neighbours neighbours,
                        Neighbours& last_refused) const {
    // Text with no cut is mostly a run of one character, so the stages are asked about it once.
    if (neighbours == last_refused) return false;
    if (!pipeline_.is_safe_cut(neighbours, keeping_)) {
        last_refused = neighbours;
        return false;
    }
    return !disturbs(added_.allowed, text, at, /*normalized=*/false) &&
           !disturbs(added_.disallowed, text, at, /*normalized=*/false) &&
           !disturbs(added_.allowed_after_normalizing, text, at, /*normalized=*/true) &&
           !disturbs(added_.unprefixed, text, at, /*normalized=*/true);
}

size_t CutFinder::next(const Text& text, size_t from) const {
    if (from >= text.length() || !pipeline_.may_have_cuts(keeping_)) return text.length();
    size_t at = text.char_start(from);
    char32_t left = at == from && at > 0 ? text.char_before(at).code : kInvalidChar;
    Neighbours refused{kInvalidChar, kInvalidChar};
    for (size_t chars = 1; at < text.length(); ++chars) {
        const Char right = text.char_at(at);
        if (is_safe(text, at, {left, right.code}, refused)) break;
        if (chars % kCharsPerInterruptCheck == 0) interrupt_.check();
        left = right.code;
        at += right.size;
    }
    return at;
}

size_t CutFinder::last(const Text& text, size_t at_most) const {
    if (text.length() <= reach() || !pipeline_.may_have_cuts(keeping_)) return 0;
    size_t at = text.char_start(std::min(text.length() - reach(), at_most));
    char32_t right = text.char_at(at).code;
    Neighbours refused{kInvalidChar, kInvalidChar};
    for (size_t chars = 1; at > 0; ++chars) {
        const Char left = text.char_before(at);
        if (is_safe(text, at, {left.code, right}, refused)) break;
        if (chars % kCharsPerInterruptCheck == 0) interrupt_.check();
        right = left.code;
        at -= left.size;
    }
    return at;
}

}  // namespace tokmill
