// Takes one string field from each line of JSON Lines, straight into UTF-8.
//
// This is only a fast path. It takes the lines that are strictly valid, and stops at any other, so
// that a full JSON library has the last word on it and words the error.
#pragma once

#include <vector>

#include "base/buffer.h"
#include "base/types.h"

namespace tokmill {

struct FieldTexts {
    Buffer<uint8_t> bytes;
    std::vector<int64_t> offsets{0};
    size_t consumed = 0;  // where the first line that was not taken starts, or the input's size
    size_t lines = 0;     // how many came before it, blank ones included
};

FieldTexts extract_field(Bytes lines, std::string_view field);

}  // namespace tokmill
