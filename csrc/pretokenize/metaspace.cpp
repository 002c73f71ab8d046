#include "pretokenize/metaspace.h"

namespace tokmill {

size_t Metaspace::next_space_symbol(Bytes text, size_t from) const {
    return options_.space_symbol == ' ' ? text.size()
                                        : find_string(text, from, to_bytes(space_symbol_));
}

// For kFirstOfDocument, tokenizers gives a prefix to every piece that comes from the document's
// first character. Normalizing can make those none, or several.
size_t Metaspace::end_of_prefixed_pieces(Pieces& pieces) const {
    const Bytes text = pieces.text();
    if (options_.prefix == kEachPiece) {
        const bool goes_on = options_.is_first && pieces.follows == Follows::kCut;
        return goes_on ? 0 : text.size();
    }
    size_t end = 0;
    if (options_.prefix == kFirstOfDocument && pieces.is_first_slice) {
        while (end < text.size() && pieces.versions.is_from_first_char(&text[end])) {
            end = pieces.starts().next(end);
        }
    }
    return end;
}

bool Metaspace::starts_with_space(Bytes text) const {
    return to_chars(text).starts_with(' ') || to_chars(text).starts_with(space_symbol_);
}

void Metaspace::rewrite(Pieces& pieces) const {
    const Bytes text = pieces.text(), space = to_bytes(" ");
    Editor editor(pieces.versions, text);

    // Where each piece starts, and what is dropped, in the new text.
    std::vector<size_t> starts;
    std::vector<Range> dropped;
    size_t written = 0;
    size_t symbol_at = next_space_symbol(text, 0);
    pieces.starts().set(text.size());
    const size_t prefixed_end = end_of_prefixed_pieces(pieces);
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        end = pieces.starts().next(begin);
        const size_t start = std::exchange(written, written + end - begin);
        const bool is_dropped = pieces.has_dropped() && pieces.dropped().test(begin);
        if (!is_dropped && begin < prefixed_end && !starts_with_space(text.subspan(begin))) {
            editor.replace(begin, begin, space);
            ++written;
        }
        for (; symbol_at + space_symbol_.size() <= end;
             symbol_at = next_space_symbol(text, symbol_at + space_symbol_.size())) {
            editor.replace(symbol_at, symbol_at + space_symbol_.size(), space);
            written -= space_symbol_.size() - 1;
        }
        // Skip a symbol that an earlier stage cut in two.
        if (symbol_at < end) symbol_at = next_space_symbol(text, end);
        if (begin > 0) starts.push_back(start);
        if (is_dropped) dropped.push_back({start, written});
    }

    pieces.reset(editor.finish());
    for (const size_t start : starts) pieces.starts().set(start);
    for (const Range& range : dropped) {
        for (size_t at = range.begin; at < range.end; ++at) pieces.dropped().set(at);
    }
}

void Metaspace::split(Pieces& pieces) const {
    rewrite(pieces);
    if (!options_.splits) return;
    const BlockMasks* masks = pieces.masks();
    for (size_t block = 0; block < pieces.blocks(); ++block) {
        pieces.starts().word(block) |= masks[block].space;
    }
}

Cut Metaspace::judge_cut(Neighbours& neighbours) const {
    if (neighbours.left == options_.space_symbol) neighbours.left = ' ';
    if (neighbours.right == options_.space_symbol) neighbours.right = ' ';
    if (neighbours.right == ' ') return options_.splits ? Cut::kBoundary : Cut::kHarmless;
    // A later step cannot tell a piece that a cut began from one that an earlier step did.
    return options_.is_first || options_.prefix != kEachPiece ? Cut::kHarmless : Cut::kUnsafe;
}

}  // namespace tokmill
