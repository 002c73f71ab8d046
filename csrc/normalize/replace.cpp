#include "normalize/replace.h"

#include "base/errors.h"
#include "unicode/utf8.h"

namespace tokmill {

size_t find_string(Bytes text, size_t from, Bytes wanted) {
    const Bytes first = wanted.first(1), second = wanted.subspan(1, wanted.size() > 1 ? 1 : 0);
    for (size_t at = from; at < text.size(); ++at) {
        at += kernel().find_pair(text.data() + at, text.size() - at, first, second);
        if (at < text.size() && to_chars(text.subspan(at)).starts_with(to_chars(wanted))) return at;
    }
    return text.size();
}

Replace::Replace(std::string old_text, std::string new_text)
    : old_(std::move(old_text)), new_(std::move(new_text)) {
    if (old_.empty()) throw InputError("a normalizer cannot replace the empty string");
}

void Replace::normalize(Bytes text, Follows, Editor& editor) const {
    for (size_t at = find_string(text, 0, to_bytes(old_)); at < text.size();) {
        // As in tokenizers, the new text comes from the last character of the old.
        const size_t end = at + old_.size();
        editor.replace(at, end, to_bytes(new_), end - decode_utf8_before(text, end).size);
        at = find_string(text, end, to_bytes(old_));
    }
}

Cut Replace::judge_cut(Neighbours& neighbours) const {
    for (char32_t* side : {&neighbours.left, &neighbours.right}) {
        const std::string spelled = to_utf8(*side);
        if (old_.find(spelled) == std::string::npos) continue;
        if (old_ != spelled || new_.size() != 1) return Cut::kUnsafe;
        *side = static_cast<uint8_t>(new_[0]);
    }
    return Cut::kHarmless;
}

size_t Replace::growth() const {
    return std::max<size_t>(1, (new_.size() + old_.size() - 1) / old_.size());
}

}  // namespace tokmill
