// A set of code points.
#pragma once

#include <vector>

#include "unicode/utf8.h"

namespace tokmill {

class CharSet {
public:
    static constexpr char32_t kEnd = 0x110000;

    CharSet() = default;

    // Takes the code points at which membership flips, starting from "out". Throws InputError
    // unless they rise, and come in pairs.
    explicit CharSet(std::vector<uint32_t> flips);

    const std::vector<uint32_t>& flips() const { return flips_; }
    bool contains(char32_t code) const;

    CharSet operator|(const CharSet& other) const;
    CharSet operator&(const CharSet& other) const;
    CharSet operator^(const CharSet& other) const;
    CharSet operator~() const { return *this ^ CharSet({0, kEnd}); }

    // Before libc++ 17, vectors have no <=>.
    bool operator==(const CharSet&) const = default;
    bool operator<(const CharSet& other) const { return flips_ < other.flips_; }

private:
    template <class Rule>
    CharSet combine(const CharSet& other, Rule is_member) const;

    std::vector<uint32_t> flips_;
};

}  // namespace tokmill
