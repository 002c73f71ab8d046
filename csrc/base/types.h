// The basic types that every layer uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string_view>

namespace tokmill {

using TokenId = uint32_t;
inline constexpr TokenId kNoToken = std::numeric_limits<TokenId>::max();

using Bytes = std::span<const uint8_t>;

// The half-open range [begin, end).
struct Range {
    size_t begin, end;
};

inline Bytes to_bytes(std::string_view chars) {
    return {reinterpret_cast<const uint8_t*>(chars.data()), chars.size()};
}

inline std::string_view to_chars(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Reads a T at any alignment.
template <class T>
T load(const void* source) {
    T value;
    std::memcpy(&value, source, sizeof value);
    return value;
}

}  // namespace tokmill
