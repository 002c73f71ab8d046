#include "json/numbers.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

namespace tokmill {
namespace {

constexpr int64_t kLargestPower = 308, kLargestExponent = int64_t{1} << 40;

// With no decimal point, the locale cannot affect strtod.
double rounded_correctly(std::string digits, int64_t exponent) {
    return std::strtod(digits.append("e").append(std::to_string(exponent)).c_str(), nullptr);
}

double power_of_ten(int64_t exponent) {
    static const auto usual = [] {
        std::array<double, 32> powers{};
        for (int64_t each = 0; double& power : powers) power = rounded_correctly("1", each++);
        return powers;
    }();
    return exponent < std::ssize(usual) ? usual[static_cast<size_t>(exponent)]
                                        : rounded_correctly("1", exponent);
}

// Digits that would overflow 64 bits are left out.
double rounded_twice(std::string_view whole, std::string_view fraction, int64_t exponent) {
    uint64_t value = 0;
    const auto take = [&](std::string_view digits) {
        int64_t taken = 0;
        for (const char each : digits) {
            const auto digit = static_cast<uint64_t>(each - '0');
            if (value > (UINT64_MAX - digit) / 10) break;
            value = value * 10 + digit;
            ++taken;
        }
        return taken;
    };
    exponent += std::ssize(whole) - take(whole);
    exponent -= take(fraction);

    auto result = static_cast<double>(value);
    for (; exponent < -kLargestPower && result != 0; exponent += kLargestPower) result /= 1e308;
    if (result == 0) return 0;
    return exponent < 0 ? result / power_of_ten(-exponent) : result * power_of_ten(exponent);
}

std::string_view take_digits(std::string_view& text) {
    size_t count = 0;
    while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
    const std::string_view digits = text.substr(0, count);
    text.remove_prefix(count);
    return digits;
}

bool take(std::string_view& text, char wanted) {
    const bool is_there = text.starts_with(wanted);
    text.remove_prefix(is_there ? 1 : 0);
    return is_there;
}

}  // namespace

double to_double(std::string_view number, Rounding rounding) {
    const bool is_negative = take(number, '-');
    const std::string_view whole = take_digits(number);
    const std::string_view fraction = take(number, '.') ? take_digits(number) : "";
    int64_t exponent = 0;
    if (take(number, 'e') || take(number, 'E')) {
        const bool is_small = !take(number, '+') && take(number, '-');
        for (const char digit : number)
            exponent = std::min(exponent * 10 + digit - '0', kLargestExponent);
        if (is_small) exponent = -exponent;
    }
    const double size = rounding == Rounding::kAsTokenizers
                            ? rounded_twice(whole, fraction, exponent)
                            : rounded_correctly(std::string(whole).append(fraction),
                                                exponent - std::ssize(fraction));
    return is_negative ? -size : size;
}

}  // namespace tokmill
