#include "stage/text_versions.h"

#include "base/errors.h"

namespace tokmill {
namespace {

void check_size(size_t size) {
    if (size <= kMaxUncutSize) return;
    throw InputError(
        "over 1 GiB of text has no place where it can be cut safely; "
        "divide it into smaller documents");
}

Bytes padded(Buffer<uint8_t>& text) {
    check_size(text.size());
    // A block at a time: for more, compilers use an instruction that is slow to start.
    uint8_t* padding = text.room(kReadPadding);
    std::memset(padding, 0, kBlockSize);
    std::memset(padding + kBlockSize, 0, kReadPadding - kBlockSize);
    return text.view();
}

}  // namespace

Bytes TextVersions::load(const Text& text) {
    check_size(text.length());
    count_ = 1;
    Buffer<uint8_t>& first = versions_[0].text;
    first.clear();
    kernel().append_utf8(text, first);
    return padded(first);
}

size_t TextVersions::original_offset(const uint8_t* at) const {
    auto offset = static_cast<size_t>(at - versions_[count_ - 1].text.data());
    for (size_t index = count_ - 1; index > 0; --index) {
        const std::span<const Edit> edits = versions_[index].edits.view();
        const auto later = std::ranges::upper_bound(edits, offset, {}, &Edit::new_begin);
        if (later != edits.begin()) {
            const Edit& edit = *std::prev(later);
            const bool was_put_in = offset < edit.new_end;
            offset = was_put_in ? edit.source : edit.old_end + (offset - edit.new_end);
        }
        offset += versions_[index].origin;
    }
    return offset;
}

void TextVersions::trim() {
    for (Version& version : versions_) {
        version.text.clear_and_trim();
        version.edits.clear_and_trim();
    }
}

void Editor::replace(size_t begin, size_t end, Bytes replacement, size_t source) {
    if (edited_ == nullptr) {
        std::vector<TextVersions::Version>& all = versions_.versions_;
        const uint8_t* newest = all[versions_.count_ - 1].text.data();
        if (all.size() == versions_.count_) all.emplace_back();
        edited_ = &all[versions_.count_++];
        edited_->text.clear();
        edited_->edits.clear();
        edited_->origin = static_cast<size_t>(stretch_.data() - newest);
    }
    Buffer<uint8_t>& text = edited_->text;
    text.append(stretch_.subspan(copied_, begin - copied_));
    const size_t new_begin = text.size();
    text.append(replacement);
    check_size(text.size());
    edited_->edits.push_back({static_cast<uint32_t>(source), static_cast<uint32_t>(end),
                              static_cast<uint32_t>(new_begin),
                              static_cast<uint32_t>(text.size())});
    copied_ = end;
}

Bytes Editor::finish_edited() {
    edited_->text.append(stretch_.subspan(copied_));
    return padded(edited_->text);
}

}  // namespace tokmill
