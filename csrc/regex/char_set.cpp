#include "regex/char_set.h"

#include <algorithm>
#include <functional>

#include "base/errors.h"

namespace tokmill {

CharSet::CharSet(std::vector<uint32_t> flips) : flips_(std::move(flips)) {
    const bool rises = std::ranges::adjacent_find(flips_, std::greater_equal()) == flips_.end();
    if (!rises || flips_.size() % 2 != 0 || (!flips_.empty() && flips_.back() > kEnd)) {
        throw InputError("a character set's ranges are out of order");
    }
}

bool CharSet::contains(char32_t code) const {
    return (std::ranges::upper_bound(flips_, uint32_t{code}) - flips_.begin()) % 2 == 1;
}

template <class Rule>
CharSet CharSet::combine(const CharSet& other, Rule is_member) const {
    const auto flip = [](const CharSet& set, size_t index) {
        return index < set.flips_.size() ? set.flips_[index] : ~uint32_t{0};
    };
    CharSet result;
    // After an odd number of its flips, a set is "in".
    for (size_t i = 0, j = 0; i < flips_.size() || j < other.flips_.size();) {
        const uint32_t at = std::min(flip(*this, i), flip(other, j));
        if (flip(*this, i) == at) ++i;
        if (flip(other, j) == at) ++j;
        const bool was_in = result.flips_.size() % 2 == 1;
        if (is_member(i % 2 == 1, j % 2 == 1) != was_in) result.flips_.push_back(at);
    }
    return result;
}

CharSet CharSet::operator|(const CharSet& other) const { return combine(other, std::logical_or()); }
CharSet CharSet::operator&(const CharSet& other) const {
    return combine(other, std::logical_and());
}
CharSet CharSet::operator^(const CharSet& other) const {
    return combine(other, std::not_equal_to());
}

}  // namespace tokmill
