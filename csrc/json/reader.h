// Reads strictly valid JSON, for the two fast paths that need it. They leave all else, and the
// wording of errors, to Python's json.
#pragma once

#include <charconv>
#include <utility>

#include "simd/kernel.h"
#include "unicode/utf8.h"

namespace tokmill {

// A pull parser for JSON. Each method reads one element, and returns whether it was valid. Strings
// are unescaped into `out`.
class JsonReader {
public:
    enum Layout : uint8_t { kOneLine, kSpansLines };

    // `out` has room for as many bytes as `input`, and eight more: unescaping never adds any.
    JsonReader(Bytes input, uint8_t* out, Layout layout)
        : input_(input), out_(out), blank_break_(layout == kSpansLines ? '\n' : ' ') {}

    size_t position() const { return at_; }
    uint8_t* written() const { return out_; }
    void unwrite(uint8_t* end) { out_ = end; }

    int peek() const { return at_ < input_.size() ? input_[at_] : -1; }

    bool take(int byte) {
        if (peek() != byte) return false;
        ++at_;
        return true;
    }

    void skip_blanks() {
        while (peek() == ' ' || peek() == '\t' || peek() == '\r' || peek() == blank_break_) ++at_;
    }

    bool take_token(int byte) {
        skip_blanks();
        return take(byte);
    }

    bool take_word(std::string_view word) {
        if (!to_chars(input_.subspan(at_)).starts_with(word)) return false;
        at_ += word.size();
        return true;
    }

    template <class Item>
    bool items(int close, Item item) {
        if (take_token(close)) return true;
        do {
            if (!item()) return false;
        } while (take_token(','));
        return take_token(close);
    }

    bool skip_value(int depth = 1) {
        if (depth > kMaxDepth) return false;
        if (take_token('[')) return items(']', [&] { return skip_value(depth + 1); });
        if (take('{')) {
            return items('}',
                         [&] { return skip_string() && take_token(':') && skip_value(depth + 1); });
        }
        if (peek() == '"') return skip_string();
        return take_word("true") || take_word("false") || take_word("null") || number();
    }

    // Escapes are ASCII, so the text is UTF-8 if the input is.
    bool string() {
        if (!take_token('"')) return false;
        const size_t begin = at_;
        while (true) {
            copy_plain_bytes();
            if (peek() == '"') break;
            if (peek() < ' ') return false;
            if (!take('\\')) {
                *out_++ = input_[at_++];
            } else if (!escape()) {
                return false;
            }
        }
        const Bytes written = input_.subspan(begin, at_++ - begin);
        return valid_utf8_prefix(written) == written.size();
    }

    // Calls value(key) to read each member's value. The key lasts until a string is read.
    template <class Value>
    bool object(Value value) {
        return take_token('{') && items('}', [&] {
                   uint8_t* const key = out_;
                   if (!string() || !take_token(':')) return false;
                   return value(to_chars({key, std::exchange(out_, key)}));
               });
    }

    // Reads an integer, which must be plain digits and fit 32 bits.
    bool whole_number(uint32_t& value) {
        skip_blanks();
        const char* const text = to_chars(input_).data();
        const size_t begin = at_;
        if (!take('0') && !digits()) return false;
        return std::from_chars(text + begin, text + at_, value).ec == std::errc{};
    }

    // Gives the number as it is written.
    bool number_text(std::string_view& text) {
        skip_blanks();
        const size_t begin = at_;
        if (!number()) return false;
        text = to_chars(input_).substr(begin, at_ - begin);
        return true;
    }

private:
    static constexpr int kMaxDepth = 64;

    bool skip_string() {
        uint8_t* const kept = out_;
        const bool valid = string();
        out_ = kept;
        return valid;
    }

    bool digits() {
        const size_t begin = at_;
        while (peek() >= '0' && peek() <= '9') ++at_;
        return at_ > begin;
    }

    bool number() {
        take('-');
        if (!take('0') && !digits()) return false;
        if (take('.') && !digits()) return false;
        if (!take('e') && !take('E')) return true;
        if (!take('+')) take('-');
        return digits();
    }

    void copy_plain_bytes() {
        const Copied copied = kernel_.copy_json_text(input_.subspan(at_), out_);
        at_ += copied.read;
        out_ += copied.written;
    }

    bool escape() {
        if (peek() >= 0 && kJsonEscapes[input_[at_]] != 0) {
            *out_++ = kJsonEscapes[input_[at_++]];
            return true;
        }
        uint32_t code = 0, low = 0;
        if (!take('u') || !hex_unit(code)) return false;
        if (is_surrogate(code)) {
            if (!is_high_surrogate(code) || !take_word("\\u") || !hex_unit(low) ||
                !is_low_surrogate(low)) {
                return false;
            }
            code = join_surrogates(code, low);
        }
        out_ = encode_utf8(code, out_);
        return true;
    }

    bool hex_unit(uint32_t& unit) {
        if (input_.size() - at_ < 4) return false;
        const char* begin = to_chars(input_).data() + at_;
        at_ += 4;
        return std::from_chars(begin, begin + 4, unit, 16).ptr == begin + 4;
    }

    const Kernel& kernel_ = kernel();
    Bytes input_;
    size_t at_ = 0;
    uint8_t* out_;
    int blank_break_;
};

}  // namespace tokmill
