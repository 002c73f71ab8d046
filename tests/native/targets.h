// Each property with a maker of input for it. The tests replay these seeds, and fuzzers start
// there.
#pragma once

#include <random>

#include "properties.h"

namespace tokmill {

// A named property, with the function that makes its seed inputs.
struct Target {
    std::string_view name;
    void (*check)(Bytes);
    std::string (*seed)(std::mt19937& random, size_t round);
};

std::span<const Target> targets();

// Characters of each class and width, and broken ones.
std::string awkward_text(std::mt19937& random, size_t atoms);

// Returns awkward text, or now and then random bytes.
std::string text_seed(std::mt19937& random, size_t round);

}  // namespace tokmill
