// Finds where documents end in a file's bytes, so that Python need not hold the GIL to look.
#pragma once

#include <optional>
#include <vector>

#include "base/buffer.h"
#include "base/types.h"

namespace tokmill {

struct JoinedTexts {
    Buffer<uint8_t> bytes;
    std::vector<int64_t> offsets{0};
};

size_t count_line_ends(Bytes text);

// Returns the stretches that a separator ends, without the blank ones, each followed by `ending`.
// `consumed` is set to where the last separator ends.
JoinedTexts split_documents(Bytes text, std::string_view separator, std::string_view ending,
                            size_t& consumed);

// Returns where the JSON value at the start ends, or nothing if it may go on. Only brackets and
// quotes are looked at, so the value need not be valid.
std::optional<size_t> end_of_json_value(Bytes text);

}  // namespace tokmill
