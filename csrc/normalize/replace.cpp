#include "normalize/replace.h"

#include "base/errors.h"
#include "unicode/utf8.h"

namespace tokmill {

namespace {

// As in tokenizers, the new text comes from the last character of the old.
void replace_range(Bytes text, size_t begin, size_t end, Bytes new_text, Editor& editor) {
    editor.replace(begin, end, new_text, end - decode_utf8_before(text, end).size);
}

}  // namespace

Replace::Replace(std::string old_text, std::string new_text)
    : old_(std::move(old_text)), new_(std::move(new_text)) {
    if (old_.empty()) throw InputError("a normalizer cannot replace the empty string");
}

Bytes Replace::normalize(Bytes text, Follows, TextVersions& versions) const {
    Editor editor(versions, text);
    for (size_t at = find_string(text, 0, to_bytes(old_)); at < text.size();) {
        replace_range(text, at, at + old_.size(), to_bytes(new_), editor);
        at = find_string(text, at + old_.size(), to_bytes(old_));
    }
    return editor.finish();
}

Cut Replace::judge_cut(Neighbours& neighbours) const {
    for (char32_t* side : {&neighbours.left, &neighbours.right}) {
        const std::string utf8 = to_utf8(*side);
        if (old_.find(utf8) == std::string::npos) continue;
        if (old_ != utf8 || new_.size() != 1) return Cut::kUnsafe;
        *side = static_cast<uint8_t>(new_[0]);
    }
    return Cut::kHarmless;
}

size_t Replace::growth() const {
    return std::max<size_t>(1, (new_.size() + old_.size() - 1) / old_.size());
}

ReplaceMatches::ReplaceMatches(std::shared_ptr<const RegexSplit> finder, CharSet matched,
                               std::string new_text)
    : finder_(std::move(finder)), matched_(std::move(matched)), new_(std::move(new_text)) {
    if (finder_ == nullptr) throw InputError("a stage is missing");
}

Bytes ReplaceMatches::normalize(Bytes text, Follows, TextVersions& versions) const {
    Interrupt never;
    Pieces pieces;
    pieces.interrupt = &never;
    pieces.reset(text);
    finder_->split(pieces);
    if (!pieces.has_dropped()) return text;

    Editor editor(versions, text);
    pieces.starts().set(text.size());
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        end = pieces.starts().next(begin);
        if (pieces.dropped().test(begin)) replace_range(text, begin, end, to_bytes(new_), editor);
    }
    return editor.finish();
}

// Later stages also judge the cut by these characters, so both must be the same whether they match
// or not.
Cut ReplaceMatches::judge_cut(Neighbours& neighbours) const {
    const bool stays =
        !matched_.contains(neighbours.right) || new_.starts_with(to_utf8(neighbours.right));
    if (matched_.contains(neighbours.left) || !stays) return Cut::kUnsafe;
    return finder_->judge_cut(neighbours) == Cut::kUnsafe ? Cut::kUnsafe : Cut::kHarmless;
}

}  // namespace tokmill
