// Takes one string field from each line of JSON Lines, straight into UTF-8, and other fields as the
// JSON that they are.
//
// This is only a fast path. It takes the lines that are strictly valid, and stops at any other, so
// that a full JSON library can judge it and write the error message.
#pragma once

#include <string>

#include "corpus/framing.h"

namespace tokmill {

// One field of each record, as a line of JSON. It is null where a record lacks the field.
struct FieldValues : JoinedTexts {
    bool is_in_any_record = false;
};

// The text field of each record, and the values of the other fields that were asked for.
struct FieldTexts : NumberedTexts {
    std::vector<FieldValues> others;
};

// A field is a key, or a path such as "page.body". Each of `runs` is whole lines.
FieldTexts extract_field(std::span<const Bytes> runs, std::string_view field,
                         std::span<const std::string> other_fields = {});

}  // namespace tokmill
