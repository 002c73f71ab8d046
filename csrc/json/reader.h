// Reads strictly valid JSON, for the two fast paths that need it. They leave all else, and the
// wording of errors, to Python's json.
#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "unicode/utf8.h"

namespace tokmill {

// Each method reads one element, and returns whether it was valid. Strings are written out.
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

    bool string() {
        if (!take_token('"')) return false;
        while (true) {
            copy_plain_bytes();
            if (take('"')) return true;
            if (take('\\')) {
                if (!escape()) return false;
                continue;
            }
            do {
                if (peek() < ' ') return false;
                const Char next = decode_utf8(input_, at_);
                if (next.code == kInvalidChar) return false;
                out_ = encode_utf8(next.code, out_);
                at_ += next.size;
            } while (peek() >= 0x80);
        }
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

    // It must be plain digits, and fit.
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

    // Marks the bytes of a word that a string cannot simply copy. Only the lowest mark is exact.
    static uint64_t mark_special_bytes(uint64_t word) {
        constexpr uint64_t kOnes = 0x0101010101010101;
        const uint64_t quotes = word ^ kOnes * '"', backslashes = word ^ kOnes * '\\';
        return (word | (word - kOnes * ' ') | (quotes - kOnes) | (backslashes - kOnes)) &
               kOnes * 0x80;
    }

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

    // By the letter after a backslash: the byte that it stands for, or 0.
    static constexpr std::array<uint8_t, 256> kEscapes = [] {
        constexpr std::string_view kNames = "nt\"\\/rbf", kMeanings = "\n\t\"\\/\r\b\f";
        std::array<uint8_t, 256> meanings{};
        for (size_t i = 0; i < kNames.size(); ++i)
            meanings[static_cast<uint8_t>(kNames[i])] = static_cast<uint8_t>(kMeanings[i]);
        return meanings;
    }();

    // It takes the short escapes too, since every line of a text ends in one.
    void copy_plain_bytes() {
        const uint8_t* in = input_.data() + at_;
        const uint8_t* const end = input_.data() + input_.size();
        uint8_t* out = out_;
        while (end - in > 8) {
            const auto word = load<uint64_t>(in);
            std::memcpy(out, &word, sizeof word);
            const uint64_t marks = mark_special_bytes(word);
            if (marks == 0) {
                in += 8;
                out += 8;
                continue;
            }
            in += std::countr_zero(marks) / 8;
            out += std::countr_zero(marks) / 8;
            if (in[0] != '\\' || kEscapes[in[1]] == 0) break;
            *out++ = kEscapes[in[1]];
            in += 2;
        }
        at_ = static_cast<size_t>(in - input_.data());
        out_ = out;
    }

    bool escape() {
        if (peek() >= 0 && kEscapes[input_[at_]] != 0) {
            *out_++ = kEscapes[input_[at_++]];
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

    Bytes input_;
    size_t at_ = 0;
    uint8_t* out_;
    int blank_break_;
};

}  // namespace tokmill
