// The texts of an Arrow array, read in place.
#pragma once

#include <vector>

#include "corpus/arrow_abi.h"
#include "unicode/text.h"

namespace tokmill {

// A column of texts, in which some rows may be null.
struct NullableTexts {
    size_t rows() const { return items.size() + null_rows.size(); }
    void add_null() { null_rows.push_back(rows()); }

    std::vector<Text> items;
    std::vector<size_t> null_rows;
};

// Whether the type is strings or bytes, plain, large or as views, or a dictionary of those, or
// nulls.
bool holds_texts(const arrow::Schema& schema);

// Appends the rows of such an array. Throws InputError where one points outside its data.
void append_texts(const arrow::Schema& schema, const arrow::Array& array, NullableTexts& out);

}  // namespace tokmill
