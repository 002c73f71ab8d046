#include "corpus/json_lines.h"

#include <algorithm>

#include "json/reader.h"

namespace tokmill {
namespace {

bool is_within(std::string_view field, std::string_view path) {
    return field.size() > path.size() && field.starts_with(path) && field[path.size()] == '.';
}

// Reads records in which at most one key leads to each field.
class LineParser : public JsonReader {
public:
    LineParser(Bytes input, uint8_t* out, std::string_view field,
               std::span<const std::string> other_fields)
        : JsonReader(input, out, kOneLine),
          input_(input),
          field_(field),
          other_fields_(other_fields),
          values_(other_fields.size()) {}

    bool line_end() {
        skip_blanks();
        return peek() < 0 || take('\n');
    }

    bool record() {
        has_text_ = false;
        std::ranges::fill(values_, Bytes{});
        parents_.clear();
        return members({}) && has_text_ && line_end();
    }

    // The JSON of one of the last record's other fields. It is empty if there was none.
    Bytes value(size_t index) const { return values_[index]; }

private:
    // `parent` is the object's own path with its dot, or empty for the record.
    bool members(const std::string& parent) {
        return object([&](std::string_view key) {
            return parent.empty() ? member(key) : member(parent + std::string(key));
        });
    }

    // `path` may last only until a string is read.
    bool member(std::string_view path) {
        const auto wanted = std::ranges::find(other_fields_, path);
        skip_blanks();
        const size_t start = position();
        if (!value_at(path)) return false;
        if (wanted == other_fields_.end()) return true;
        Bytes& value = values_[static_cast<size_t>(wanted - other_fields_.begin())];
        return std::exchange(value, input_.subspan(start, position() - start)).empty();
    }

    bool value_at(std::string_view path) {
        if (path == field_) return !std::exchange(has_text_, true) && string();
        const auto is_inside = [&](std::string_view field) { return is_within(field, path); };
        if (!is_inside(field_) && std::ranges::none_of(other_fields_, is_inside))
            return skip_value();
        if (std::ranges::find(parents_, path) != parents_.end()) return false;
        parents_.emplace_back(path);
        return peek() == '{' ? members(parents_.back() + '.') : skip_value();
    }

    Bytes input_;
    std::string_view field_;
    std::span<const std::string> other_fields_;
    bool has_text_ = false;
    std::vector<Bytes> values_;
    std::vector<std::string> parents_;  // the members of this record that lead on to a field
};

void add_value(Bytes json, FieldValues& values) {
    values.is_in_any_record = values.is_in_any_record || !json.empty();
    values.bytes.append(json.empty() ? to_bytes("null") : json);
    values.bytes.append(to_bytes("\n"));
    values.end_text();
}

// Returns whether it took every line.
bool take_lines(Bytes lines, std::string_view field, std::span<const std::string> other_fields,
                FieldTexts& texts) {
    const size_t before = texts.consumed;
    LineParser parser(lines, texts.bytes.room(lines.size() + 8), field, other_fields);
    while (parser.position() < lines.size()) {
        if (!parser.line_end()) {
            if (!parser.record()) return false;
            texts.bytes.set_end(parser.written());
            texts.end_text();
            texts.numbers.push_back(static_cast<int64_t>(texts.lines));
            for (size_t i = 0; i < other_fields.size(); ++i)
                add_value(parser.value(i), texts.others[i]);
        }
        texts.consumed = before + parser.position();
        ++texts.lines;
    }
    return true;
}

}  // namespace

FieldTexts extract_field(std::span<const Bytes> runs, std::string_view field,
                         std::span<const std::string> other_fields) {
    FieldTexts texts;
    texts.others.resize(other_fields.size());
    size_t size = 0;
    for (const Bytes lines : runs) size += lines.size();
    texts.bytes.room(size + 8);
    for (const Bytes lines : runs) {
        if (!take_lines(lines, field, other_fields, texts)) break;
    }
    return texts;
}

}  // namespace tokmill
