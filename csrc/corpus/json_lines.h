// Takes one string field from each line of JSON Lines, straight into UTF-8.
//
// This is only a fast path. It takes the lines that are strictly valid, and stops at any other, so
// that a full JSON library has the last word on it and words the error.
#pragma once

#include "corpus/framing.h"

namespace tokmill {

struct FieldTexts : JoinedTexts {
    size_t consumed = 0;  // where the first line that was not taken starts, or the input's size
    size_t lines = 0;     // how many came before it, blank ones included
};

// `field` is a key, or a path such as "page.body".
// Each of `runs` is whole lines.
FieldTexts extract_field(std::span<const Bytes> runs, std::string_view field);

}  // namespace tokmill
