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

    bool record(std::string_view field) {
        bool found = false;
        const auto value = [&](std::string_view key) {
            return key == field ? !std::exchange(found, true) && string() : skip_value();
        };
        return object(value) && found && line_end();
    }
};

}  // namespace

FieldTexts extract_field(Bytes lines, std::string_view field) {
    FieldTexts texts;
    LineParser parser(lines, texts.bytes.room(lines.size() + 8));
    while (texts.consumed < lines.size()) {
        if (!parser.line_end()) {
            if (!parser.record(field)) break;
            texts.bytes.set_end(parser.written());
            texts.offsets.push_back(static_cast<int64_t>(texts.bytes.size()));
        }
        texts.consumed = parser.position();
        ++texts.lines;
    }
    return texts;
}

}  // namespace tokmill
