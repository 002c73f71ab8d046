#include "stage/text_versions.h"

#include <functional>
#include <numeric>

#include "base/errors.h"
#include "simd/best_instructions.h"

namespace tokmill {
namespace {

// A prefix does not grow with the text, so a short text needs more than its share of room.
constexpr size_t kRoomForPrefixes = 1 << 16;

void check_uncut_size(size_t size) {
    if (size <= kMaxUncutSize) return;
    throw InputError(
        "over 1 GiB of text has no place where it can be cut safely; "
        "divide it into smaller documents");
}

Bytes padded(Buffer<uint8_t>& text) {
    check_uncut_size(text.size());
    // The padding is cleared a block at a time. For more, compilers use an instruction that is slow
    // to start.
    uint8_t* padding = text.room(kReadPadding);
    std::memset(padding, 0, kBlockSize);
    std::memset(padding + kBlockSize, 0, kReadPadding - kBlockSize);
    return text.view();
}

void append_counting(Buffer<uint32_t>& numbers, size_t first, size_t count) {
    uint32_t* const out = numbers.room(count);
    with_best_instructions([&] { std::iota(out, out + count, static_cast<uint32_t>(first)); });
    numbers.set_end(out + count);
}

}  // namespace

Bytes TextVersions::load(const Text& text, bool keeps_alignments) {
    check_uncut_size(text.length());
    count_ = 1;
    keeps_alignments_ = keeps_alignments;
    Buffer<uint8_t>& first = versions_[0].text;
    first.clear();
    kernel().append_utf8(text, first);
    const Bytes utf8 = padded(first);
    if (keeps_alignments) number_chars(text, utf8);
    return utf8;
}

void TextVersions::number_chars(const Text& text, Bytes utf8) {
    Buffer<uint32_t>& alignments = versions_[0].alignments;
    alignments.clear();
    const bool is_utf8 = text.form() == Text::kUtf8;
    const auto is_ascii = [&] {
        return std::accumulate(utf8.begin(), utf8.end(), uint8_t{0}, std::bit_or<uint8_t>()) < 0x80;
    };
    if (utf8.size() == text.length() && (!is_utf8 || is_ascii())) {
        original_length_ = utf8.size();
        return append_counting(alignments, 0, utf8.size());
    }
    uint32_t* out = alignments.room(utf8.size());
    uint32_t length = 0;
    if (is_utf8 ? valid_utf8_prefix(utf8) == utf8.size() : !text.has_surrogates()) {
        for (const uint8_t byte : utf8) {
            length += is_continuation(byte) ? 0 : 1;
            *out++ = length - 1;
        }
    } else {
        for (size_t at = 0; at < text.length();) {
            const Char next = text.char_at(at);
            out = std::fill_n(out, is_utf8 ? next.size : utf8_size(next.code), length);
            length += is_utf8 ? 1 : next.size;
            at += next.size;
        }
    }
    alignments.set_end(out);
    original_length_ = length;
}

void TextVersions::trim() {
    for (Version& version : versions_) {
        version.text.clear_and_trim();
        version.alignments.clear_and_trim();
    }
}

TextVersions::Version& Draft::add_version(TextVersions& versions) {
    if (versions.versions_.size() == versions.count_) versions.versions_.emplace_back();
    TextVersions::Version& version = versions.versions_[versions.count_];
    version.text.clear();
    version.alignments.clear();
    return version;
}

Draft::Draft(TextVersions& versions, Bytes input)
    : text(add_version(versions).text),
      sources(versions.keeps_alignments_ ? &versions.versions_[versions.count_].alignments
                                         : nullptr),
      versions_(versions),
      input_(input) {}

void Draft::check_size() const {
    check_uncut_size(text.size());
    if (text.size() <= kMaxGrowth * versions_.versions_[0].text.size() + kRoomForPrefixes) return;
    throw InputError("the tokenizer's stages grow this text over the limit of 256 times");
}

void Draft::copy(size_t begin, size_t end) {
    text.append(input_.subspan(begin, end - begin));
    if (sources != nullptr) append_counting(*sources, begin, end - begin);
}

void Draft::append(Bytes bytes, size_t source) {
    text.append(bytes);
    check_size();
    if (sources == nullptr) return;
    sources->set_end(
        std::fill_n(sources->room(bytes.size()), bytes.size(), static_cast<uint32_t>(source)));
}

Bytes Draft::finish() {
    if (sources != nullptr) {
        const uint32_t* const alignments = versions_.alignments(input_.data());
        for (uint32_t& source : std::span(sources->data(), sources->size()))
            source = alignments[source];
    }
    ++versions_.count_;
    return padded(text);
}

void Editor::replace(size_t begin, size_t end, Bytes replacement, size_t source) {
    Draft& draft = draft_ ? *draft_ : draft_.emplace(versions_, input_);
    draft.copy(std::exchange(copied_, end), begin);
    draft.append(replacement, source);
}

size_t find_string(Bytes text, size_t from, Bytes wanted) {
    const Bytes first = wanted.first(1), second = wanted.subspan(1, wanted.size() > 1 ? 1 : 0);
    for (size_t at = from; at < text.size(); ++at) {
        at += kernel().find_pair(text.data() + at, text.size() - at, first, second);
        if (at < text.size() && to_chars(text.subspan(at)).starts_with(to_chars(wanted))) return at;
    }
    return text.size();
}

}  // namespace tokmill
