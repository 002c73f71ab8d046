// A slice of text and the versions that stages have rewritten it into, each from a stretch of the
// one before. A place in the newest can be traced back to the first.
#pragma once

#include <vector>

#include "simd/kernel.h"
#include "unicode/text.h"

namespace tokmill {

// How far past a text's end the stages and the piece loops may read.
inline constexpr size_t kReadPadding = 2 * kBlockSize;

// The most text that may pass without a safe cut. Positions within it fit 32 bits.
inline constexpr size_t kMaxUncutSize = size_t{1} << 30;

class TextVersions {
public:
    // Starts again, from a copy of `text` in UTF-8. Throws InputError past kMaxUncutSize.
    Bytes load(const Text& text);

    size_t count() const { return count_; }
    void keep_first(size_t count) { count_ = count; }

    // Where a byte of the newest version was in the first.
    size_t original_offset(const uint8_t* at) const;

    // Gives back what a huge input took.
    void trim();

private:
    friend class Editor;

    struct Edit {
        uint32_t source, old_end, new_begin, new_end;
    };

    struct Version {
        Buffer<uint8_t> text;
        Buffer<Edit> edits;
        size_t origin = 0;  // of the stretch that it was made from, in the version before
    };

    std::vector<Version> versions_{1};  // those past `count_` are kept for their memory
    size_t count_ = 1;
};

// Makes a new version from a stretch of the newest. With no replacement, it costs nothing.
class Editor {
public:
    Editor(TextVersions& versions, Bytes stretch) : versions_(versions), stretch_(stretch) {}

    // Calls must go from left to right. What is put in traces back to the character at `source`.
    void replace(size_t begin, size_t end, Bytes replacement, size_t source);
    void replace(size_t begin, size_t end, Bytes replacement) {
        replace(begin, end, replacement, begin);
    }

    // Returns the edited stretch. Throws InputError past kMaxUncutSize.
    Bytes finish() { return edited_ == nullptr ? stretch_ : finish_edited(); }

private:
    Bytes finish_edited();

    TextVersions& versions_;
    Bytes stretch_;
    TextVersions::Version* edited_ = nullptr;
    size_t copied_ = 0;
};

}  // namespace tokmill
