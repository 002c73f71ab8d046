// A borrowed text, in UTF-8 or in one of the fixed widths that CPython keeps strings in. Reading
// those in place lets worker threads do the transcoding, a cache-sized slice at a time.
#pragma once

#include "base/buffer.h"
#include "unicode/utf8.h"

namespace tokmill {

class Text {
public:
    enum Form : uint8_t { kUtf8, kLatin1, kUcs2, kUcs4 };

    Text() = default;
    Text(const void* data, size_t length, Form form)
        : data_(static_cast<const uint8_t*>(data)), length_(length), form_(form) {}
    explicit Text(Bytes utf8) : Text(utf8.data(), utf8.size(), kUtf8) {}

    const uint8_t* data() const { return data_; }
    Form form() const { return form_; }

    // Lengths and positions count units: bytes in UTF-8, and else code points.
    size_t length() const { return length_; }
    size_t max_utf8_size() const { return length_ * (form_ + 1U); }

    Text slice(size_t begin, size_t end) const {
        const size_t width = form_ == kUcs4 ? 4 : form_ == kUcs2 ? 2 : 1;
        return {data_ + begin * width, end - begin, form_};
    }

    // As in tiktoken, a surrogate pair is one character, and a lone surrogate is U+FFFD.
    Char char_at(size_t at) const;
    Char char_before(size_t end) const;

    // The start of the character that `at` lies in.
    size_t char_start(size_t at) const;

    bool has_surrogates() const;

    void append_utf8(Buffer<uint8_t>& out) const;

private:
    char32_t unit(size_t at) const;

    const uint8_t* data_ = nullptr;
    size_t length_ = 0;
    Form form_ = kUtf8;
};

}  // namespace tokmill
