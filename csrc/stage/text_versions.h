// A slice of text and the versions that stages have rewritten it into, each from a part of the one
// before. If asked, each byte keeps its alignment: the character of the slice that it came from.
#pragma once

#include <optional>
#include <vector>

#include "simd/kernel.h"
#include "unicode/text.h"

namespace tokmill {

// How far past a text's end the stages and the piece loops may read.
inline constexpr size_t kReadPadding = 2 * kBlockSize;

// The most text that may pass without a safe cut. Positions within it fit 32 bits.
inline constexpr size_t kMaxUncutSize = size_t{1} << 30;

// How many times larger the stages may make a text. Without a limit, a small file could fill the
// memory.
inline constexpr size_t kMaxGrowth = 256;

// The stack of a slice's versions, from the original to the newest.
class TextVersions {
public:
    // Starts again, from a copy of `text` in UTF-8. Throws InputError past kMaxUncutSize.
    Bytes load(const Text& text, bool keeps_alignments = false);

    size_t count() const { return count_; }
    void keep_first(size_t count) { count_ = count; }

    bool keeps_alignments() const { return keeps_alignments_; }

    // The alignments of the newest version's bytes, from `at` on, as indexes of a Python str.
    const uint32_t* alignments(const uint8_t* at) const {
        const Version& newest = versions_[count_ - 1];
        return newest.alignments.data() + (at - newest.text.data());
    }

    // The slice's length, counted in the same way.
    size_t original_length() const { return original_length_; }

    // Without alignments, this is known only until the text is rewritten.
    bool is_from_first_char(const uint8_t* at) const {
        return keeps_alignments_ ? *alignments(at) == 0 : at == versions_[0].text.data();
    }

    // Frees the extra memory that a huge input needed.
    void trim();

private:
    friend class Draft;

    struct Version {
        Buffer<uint8_t> text;
        Buffer<uint32_t> alignments;
    };

    void number_chars(const Text& text, Bytes utf8);

    std::vector<Version> versions_{1};  // those past `count_` are kept for their memory
    size_t count_ = 1, original_length_ = 0;
    bool keeps_alignments_ = false;
};

// A new version, being written from `input`, a part of the newest. A byte's source is where in
// `input` its character came from.
class Draft {
public:
    Draft(TextVersions& versions, Bytes input);

    // Both throw InputError if the text grows past a limit.
    void copy(size_t begin, size_t end);
    void append(Bytes bytes, size_t source);

    // Returns the new version.
    Bytes finish();

    // These let a loop write to the draft directly. `sources` is null unless alignments are kept.
    Buffer<uint8_t>& text;
    Buffer<uint32_t>* sources;
    void check_size() const;

private:
    static TextVersions::Version& add_version(TextVersions& versions);

    TextVersions& versions_;
    Bytes input_;
};

// A draft for stages that change little. With no replacement, it costs nothing.
class Editor {
public:
    Editor(TextVersions& versions, Bytes input) : versions_(versions), input_(input) {}

    // Calls must go from left to right. What is put in comes from the character at `source`.
    void replace(size_t begin, size_t end, Bytes replacement, size_t source);
    void replace(size_t begin, size_t end, Bytes replacement) {
        replace(begin, end, replacement, begin);
    }

    // Returns the edited text.
    Bytes finish() {
        if (!draft_) return input_;
        draft_->copy(copied_, input_.size());
        return draft_->finish();
    }

private:
    TextVersions& versions_;
    Bytes input_;
    std::optional<Draft> draft_;
    size_t copied_ = 0;
};

// The first occurrence at or after `from`, or the text's size. The text is padded.
size_t find_string(Bytes text, size_t from, Bytes wanted);

}  // namespace tokmill
