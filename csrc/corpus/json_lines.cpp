#include "corpus/json_lines.h"

#include "json/reader.h"

namespace tokmill {
namespace {

class LineParser : public JsonReader {
public:
    LineParser(Bytes input, uint8_t* out) : JsonReader(input, out, kOneLine) {}

    bool line_end() {
        skip_blanks();
        return peek() < 0 || take('\n');
    }

    bool record(std::string_view field) { return member(field) && line_end(); }

private:
    // Reads an object in which exactly one key leads to the field.
    bool member(std::string_view field) {
        bool found = false;
        const auto value = [&](std::string_view key) {
            if (key == field) return !std::exchange(found, true) && string();
            const bool is_parent = field.starts_with(key) && field[key.size()] == '.';
            if (!is_parent) return skip_value();
            return !std::exchange(found, true) && member(field.substr(key.size() + 1));
        };
        return object(value) && found;
    }
};

// Returns whether it took every line.
bool take_lines(Bytes lines, std::string_view field, FieldTexts& texts) {
    const size_t before = texts.consumed;
    LineParser parser(lines, texts.bytes.room(lines.size() + 8));
    while (parser.position() < lines.size()) {
        if (!parser.line_end()) {
            if (!parser.record(field)) return false;
            texts.bytes.set_end(parser.written());
            texts.offsets.push_back(static_cast<int64_t>(texts.bytes.size()));
        }
        texts.consumed = before + parser.position();
        ++texts.lines;
    }
    return true;
}

}  // namespace

FieldTexts extract_field(std::span<const Bytes> runs, std::string_view field) {
    FieldTexts texts;
    size_t size = 0;
    for (const Bytes lines : runs) size += lines.size();
    texts.bytes.room(size + 8);
    for (const Bytes lines : runs) {
        if (!take_lines(lines, field, texts)) break;
    }
    return texts;
}

}  // namespace tokmill
