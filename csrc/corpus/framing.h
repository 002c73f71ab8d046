// Finds where documents end in a file's bytes, so that Python need not hold the GIL to look.
#pragma once

#include <optional>
#include <vector>

#include "base/buffer.h"
#include "base/types.h"

namespace tokmill {

// Texts end to end in one buffer. Text i runs from offsets[i] to offsets[i + 1].
struct JoinedTexts {
    void end_text() { offsets.push_back(static_cast<int64_t>(bytes.size())); }

    Buffer<uint8_t> bytes;
    std::vector<int64_t> offsets{0};
};

// The texts of some lines, or of the documents between separators, with their numbers. Blank ones
// are left out.
struct NumberedTexts : JoinedTexts {
    std::vector<int64_t> numbers;  // of each text's line, from 0
    size_t lines = 0;              // how many were taken
    size_t consumed = 0;           // where the first that was not taken starts
};

size_t count_line_ends(Bytes text);

// Returns the documents that a separator ends, each followed by `ending`.
NumberedTexts split_documents(Bytes text, std::string_view separator, std::string_view ending);

// Returns the texts with these indexes, in this order.
JoinedTexts take_texts(Bytes data, std::span<const int64_t> offsets,
                       std::span<const int64_t> indexes);

// Returns where the JSON value at the start ends, or nothing if it may go on. Only brackets and
// quotes are looked at, so the value need not be valid.
std::optional<size_t> end_of_json_value(Bytes text);

}  // namespace tokmill
