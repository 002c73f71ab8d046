#include "corpus/arrow_texts.h"

#include <optional>
#include <string>

#include "base/errors.h"

namespace tokmill {
namespace {

// How an Arrow array stores its strings.
enum class Layout : uint8_t { kOther, kNulls, kOffsets32, kOffsets64, kViews };

Layout layout_of(std::string_view format) {
    if (format == "u" || format == "z") return Layout::kOffsets32;
    if (format == "U" || format == "Z") return Layout::kOffsets64;
    if (format == "vu" || format == "vz") return Layout::kViews;
    return format == "n" ? Layout::kNulls : Layout::kOther;
}

// Thrown when a row points outside the array's buffers.
struct OutsideData : std::exception {};

const uint8_t* buffer_of(const arrow::Array& array, int64_t index) {
    return static_cast<const uint8_t*>(array.buffers[index]);
}

// In these functions, `at` includes the array's offset.
template <class Item>
Item item_at(const arrow::Array& array, int64_t at) {
    return load<Item>(buffer_of(array, 1) + static_cast<size_t>(at) * sizeof(Item));
}

bool is_null(const arrow::Array& array, int64_t at) {
    const uint8_t* valid = buffer_of(array, 0);
    return array.null_count != 0 && valid != nullptr && (valid[at / 8] >> at % 8 & 1) == 0;
}

Text part_of(const uint8_t* data, int64_t data_size, int64_t begin, int64_t end) {
    if (begin < 0 || begin > end || end > data_size) throw OutsideData();
    return Text({data + begin, static_cast<size_t>(end - begin)});
}

// The interface gives no size for the data, so the last offset stands for it.
template <class Offset>
Text text_by_offsets(const arrow::Array& array, int64_t at) {
    return part_of(buffer_of(array, 2), item_at<Offset>(array, array.offset + array.length),
                   item_at<Offset>(array, at), item_at<Offset>(array, at + 1));
}

// After the views come their data buffers, and last a buffer with the size of each.
Text text_by_view(const arrow::Array& array, int64_t at) {
    struct View {
        int32_t size, first_bytes, buffer, begin;  // or the size, and then a short text itself
    };
    constexpr int64_t kInlineSize = 12;
    const auto view = item_at<View>(array, at);
    if (view.size <= kInlineSize) {
        const uint8_t* place = buffer_of(array, 1) + static_cast<size_t>(at) * sizeof view;
        return part_of(place + sizeof view.size, kInlineSize, 0, view.size);
    }
    if (view.buffer < 0 || view.buffer >= array.buffer_count - 3) throw OutsideData();
    const uint8_t* sizes = buffer_of(array, array.buffer_count - 1);
    const auto size = load<int64_t>(sizes + static_cast<size_t>(view.buffer) * sizeof(int64_t));
    return part_of(buffer_of(array, 2 + int64_t{view.buffer}), size, view.begin,
                   int64_t{view.begin} + view.size);
}

std::optional<Text> text_at(Layout layout, const arrow::Array& array, int64_t at) {
    if (layout == Layout::kNulls || is_null(array, at)) return std::nullopt;
    if (layout == Layout::kViews) return text_by_view(array, at);
    return layout == Layout::kOffsets32 ? text_by_offsets<int32_t>(array, at)
                                        : text_by_offsets<int64_t>(array, at);
}

int64_t index_at(char format, const arrow::Array& array, int64_t at) {
    if (format == 'c') return item_at<int8_t>(array, at);
    if (format == 'C') return item_at<uint8_t>(array, at);
    if (format == 's') return item_at<int16_t>(array, at);
    if (format == 'S') return item_at<uint16_t>(array, at);
    if (format == 'i') return item_at<int32_t>(array, at);
    if (format == 'I') return item_at<uint32_t>(array, at);
    return item_at<int64_t>(array, at);
}

std::optional<Text> text_by_index(char format, Layout layout, const arrow::Array& array,
                                  int64_t at) {
    if (is_null(array, at)) return std::nullopt;
    const arrow::Array& dictionary = *array.dictionary;
    const int64_t index = index_at(format, array, at);
    if (index < 0 || index >= dictionary.length) throw OutsideData();
    return text_at(layout, dictionary, dictionary.offset + index);
}

Layout layout_of_values(const arrow::Schema& schema) {
    return layout_of(schema.dictionary != nullptr ? schema.dictionary->format : schema.format);
}

}  // namespace

bool holds_texts(const arrow::Schema& schema) { return layout_of_values(schema) != Layout::kOther; }

void append_texts(const arrow::Schema& schema, const arrow::Array& array, NullableTexts& out) {
    const Layout layout = layout_of_values(schema);
    try {
        for (int64_t at = array.offset; at < array.offset + array.length; ++at) {
            const std::optional<Text> text = schema.dictionary != nullptr
                                                 ? text_by_index(*schema.format, layout, array, at)
                                                 : text_at(layout, array, at);
            text ? out.items.push_back(*text) : out.add_null();
        }
    } catch (const OutsideData&) {
        throw InputError("row " + std::to_string(out.rows()) +
                         " of the Arrow array points outside its data; the array is damaged");
    }
}

}  // namespace tokmill
