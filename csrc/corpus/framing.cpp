#include "corpus/framing.h"

#include "base/errors.h"

namespace tokmill {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Returns the place of the quote that closes the string which opens at `at`.
size_t closing_quote(std::string_view text, size_t at) {
    while ((at = text.find('"', at + 1)) != kNone) {
        const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
        if (backslashes % 2 == 0) break;
    }
    return at;
}

}  // namespace

size_t count_line_ends(Bytes text) {
    const std::string_view chars = to_chars(text);
    size_t count = 0;
    for (size_t at = chars.find('\n'); at != kNone; at = chars.find('\n', at + 1)) ++count;
    return count;
}

NumberedTexts split_documents(Bytes text, std::string_view separator, std::string_view ending) {
    if (separator.empty()) throw InputError("the separator is empty");
    const std::string_view chars = to_chars(text);
    NumberedTexts texts;
    texts.bytes.room(text.size());
    for (size_t end = chars.find(separator); end != kNone;
         end = chars.find(separator, texts.consumed), ++texts.lines) {
        const std::string_view document = chars.substr(texts.consumed, end - texts.consumed);
        texts.consumed = end + separator.size();
        if (document.find_first_not_of(" \t\n\r\v\f") == kNone) continue;
        texts.bytes.append(to_bytes(document));
        texts.bytes.append(to_bytes(ending));
        texts.end_text();
        texts.numbers.push_back(static_cast<int64_t>(texts.lines));
    }
    return texts;
}

JoinedTexts take_texts(Bytes data, std::span<const int64_t> offsets,
                       std::span<const int64_t> indexes) {
    const auto text_at = [&](int64_t signed_index) {
        const auto index = static_cast<size_t>(signed_index);
        if (offsets.empty() || index >= offsets.size() - 1) throw InputError("no such text");
        const auto start = static_cast<size_t>(offsets[index]);
        const auto end = static_cast<size_t>(offsets[index + 1]);
        if (start > end || end > data.size()) throw InputError("the offsets are impossible");
        return data.subspan(start, end - start);
    };
    JoinedTexts texts;
    size_t size = 0;
    for (const int64_t index : indexes) size += text_at(index).size();
    texts.bytes.room(size + 1);
    for (const int64_t index : indexes) {
        texts.bytes.append(text_at(index));
        texts.end_text();
    }
    return texts;
}

std::optional<size_t> end_of_json_value(Bytes text) {
    const std::string_view chars = to_chars(text);
    size_t depth = 0;
    for (size_t at = 0; at < chars.size(); ++at) {
        const char next = chars[at];
        if (next == '"') {
            at = closing_quote(chars, at);
            if (at == kNone) break;
            if (depth == 0) return at + 1;
        } else if (next == '[' || next == '{') {
            ++depth;
        } else if (next == ']' || next == '}') {
            if (depth == 0) return at;
            if (--depth == 0) return at + 1;
        } else if (depth == 0 && (next == ',' || text[at] <= ' ')) {
            return at;
        }
    }
    return std::nullopt;
}

}  // namespace tokmill
