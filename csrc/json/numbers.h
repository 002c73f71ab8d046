// A JSON number as a double.
#pragma once

#include <cstdint>
#include <string_view>

namespace tokmill {

// How decimal digits are rounded. tokenizers makes a double of the digits and then divides by a
// power of ten, which rounds twice. A quarter of a model's scores come out one bit off, and that
// decides near ties.
enum class Rounding : uint8_t { kCorrect, kAsTokenizers };

// `number` must be valid JSON. One that is too large becomes infinity.
double to_double(std::string_view number, Rounding rounding);

}  // namespace tokmill
