#include "model/model.h"

#include "unicode/utf8.h"

namespace tokmill {
namespace {

std::string to_hex(uint32_t value, size_t least_digits, std::string_view digits) {
    std::string text;
    for (; value != 0 || text.size() < least_digits; value /= 16) {
        text.insert(text.begin(), digits[value % 16]);
    }
    return text;
}

}  // namespace

void Fallback::check() const {
    if (byte_ids.empty() || byte_ids.size() == 256) return;
    throw InputError("byte fallback needs a place for each of the 256 bytes");
}

void throw_missing(Bytes unit) {
    std::string name = "byte 0x" + to_hex(unit[0], 2, "0123456789abcdef");
    if (unit[0] > ' ' && unit[0] <= '~') name += " (" + quoted(unit.first(1)) + ")";
    if (const Char first = decode_utf8(unit, 0); first.size > 1) {
        name = "character U+" + to_hex(first.code, 4, "0123456789ABCDEF");
    }
    throw InputError("the vocabulary has no token for the " + name);
}

}  // namespace tokmill
