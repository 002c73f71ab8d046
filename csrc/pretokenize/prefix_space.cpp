#include "pretokenize/prefix_space.h"

namespace tokmill {

void PrefixSpace::split(Pieces& pieces) const {
    if (is_first_ && pieces.follows == Follows::kCut) return;
    const Bytes text = pieces.text();
    Editor editor(pieces.versions, text);

    // Where each piece starts, and what is dropped, once the spaces are in.
    std::vector<size_t> starts;
    std::vector<Range> dropped;
    size_t spaces = 0;
    pieces.starts().set(text.size());
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        end = pieces.starts().next(begin);
        if (begin > 0) starts.push_back(begin + spaces);
        if (pieces.has_dropped() && pieces.dropped().test(begin)) {
            dropped.push_back({begin + spaces, end + spaces});
        } else if (text[begin] != ' ') {
            editor.replace(begin, begin, to_bytes(" "));
            ++spaces;
        }
    }

    pieces.reset(editor.finish());
    for (const size_t start : starts) pieces.starts().set(start);
    for (const Range& range : dropped) {
        for (size_t at = range.begin; at < range.end; ++at) pieces.dropped().set(at);
    }
}

Cut PrefixSpace::judge_cut(Neighbours& neighbours) const {
    // A later step cannot tell a piece that a cut began from one that an earlier step did.
    return is_first_ || neighbours.right == ' ' ? Cut::kHarmless : Cut::kUnsafe;
}

}  // namespace tokmill
