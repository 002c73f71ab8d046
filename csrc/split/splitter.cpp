#include "split/splitter.h"

#include <algorithm>

#include "base/errors.h"

namespace tokmill {
namespace {

// A slice of this length, with its masks, fits the L1 and L2 caches.
constexpr size_t kSliceLength = size_t{16} << 10;

void deliver_undropped(const PieceList& all, Bits dropped, PieceSink& sink) {
    uint32_t begins[kMaxPiecesAtOnce + kKeysAtOnce], ends[kMaxPiecesAtOnce + kKeysAtOnce];
    size_t kept = 0;
    for (size_t i = 0; i < all.count; ++i) {
        begins[kept] = all.begins[i];
        ends[kept] = all.ends[i];
        kept += dropped.test(all.begins[i]) ? 0 : 1;
    }
    std::fill_n(begins + kept, kKeysAtOnce, 0);
    std::fill_n(ends + kept, kKeysAtOnce, 0);
    if (kept > 0) sink.add_pieces({all.text, begins, ends, kept});
}

}  // namespace

void Splitter::split(const Slice& slice, const AddedTokens& added, PieceSink& sink,
                     Interrupt& interrupt) {
    pieces_.interrupt = &interrupt;
    slice_offset_ = 0;
    const Text& text = slice.text;
    Follows follows = slice.starts_document ? Follows::kNothing : Follows::kCut;
    if (text.length() <= kSliceLength) return split_small(text, follows, added, sink);
    const CutFinder cuts(pipeline_, added, interrupt);
    for (size_t begin = 0; begin < text.length(); follows = Follows::kCut) {
        const size_t end = cuts.next(text, begin + kSliceLength);
        split_small(text.slice(begin, end), follows, added, sink);
        begin = end;
        interrupt.check();
    }
}

std::optional<AddedTokenSet::Match> Splitter::find(Bytes text, const AddedTokenSet& set,
                                                   const AddedTokens& added) const {
    for (size_t from = 0;;) {
        const auto match = set.find(text.subspan(from));
        if (!match || added.exempt.empty()) return match;
        const size_t text_begin = from + match->text_begin, end = from + match->end;
        const auto next =
            std::ranges::lower_bound(added.exempt, original_offset(&text[text_begin]));
        if (next == added.exempt.end() || *next > original_offset(&text[end - 1]))
            return {{from + match->begin, end, match->id, text_begin}};
        from = text_begin + 1;
    }
}

template <class Ordinary>
void Splitter::split_at_added_tokens(Bytes text, Follows follows, const AddedTokenSet& set,
                                     const AddedTokens& added, PieceSink& sink, Ordinary ordinary) {
    TextVersions& versions = pieces_.versions;
    const size_t version_count = versions.count();
    while (const auto match = set.empty() ? std::nullopt : find(text, set, added)) {
        if (match->begin > 0) ordinary(text.first(match->begin), follows);
        versions.keep_first(version_count);
        sink.add_token(text.subspan(match->begin, match->end - match->begin), match->id);
        text = text.subspan(match->end);
        follows = Follows::kAddedToken;
    }
    if (!text.empty()) ordinary(text, follows);
}

void Splitter::split_small(const Text& text, Follows follows, const AddedTokens& added,
                           PieceSink& sink) {
    TextVersions& versions = pieces_.versions;
    const Bytes bytes = versions.load(text);
    pieces_.is_first_slice = follows == Follows::kNothing;
    if (const auto match = added.disallowed.find(bytes)) {
        throw DisallowedSpecial({&bytes[match->begin], bytes.data() + match->end});
    }
    const auto pre_tokenize = [&](Bytes stretch, Follows before) {
        pieces_.reset(stretch);
        pieces_.follows = before;
        pipeline_.pre_tokenize(pieces_);
        deliver_pieces(sink);
    };
    const auto normalize = [&](Bytes stretch, Follows before) {
        split_at_added_tokens(pipeline_.normalize(stretch, before, versions), before,
                              added.allowed_after_normalizing, added, sink, pre_tokenize);
    };
    split_at_added_tokens(bytes, follows, added.allowed, added, sink, normalize);
    slice_offset_ += bytes.size();
}

void Splitter::deliver_pieces(PieceSink& sink) {
    const Bytes text = pieces_.text();
    const size_t blocks = pieces_.blocks();

    // With these two changes, the bits mark where pieces end.
    const Bits ends = pieces_.starts();
    ends.clear(0);
    ends.set(text.size());

    // A list is filled in steps, until another step could overfill it.
    constexpr size_t kStep = 4, kFull = kMaxPiecesAtOnce - kStep * kBlockSize;
    uint32_t bounds[1 + kMaxPiecesAtOnce + kBlockSize];
    bounds[0] = 0;
    for (size_t block = 0; block < blocks;) {
        const size_t first_byte = block * kBlockSize;
        uint32_t* last = bounds;
        for (; block < blocks && last <= bounds + kFull; block += kStep) {
            const std::span words(&ends.word(block), std::min(kStep, blocks - block));
            last =
                kernel().list_bits(words, static_cast<uint32_t>(block * kBlockSize), last + 1) - 1;
        }
        std::fill_n(last + 1, kKeysAtOnce, 0);
        const PieceList list{text.data(), bounds, bounds + 1, static_cast<size_t>(last - bounds)};
        if (pieces_.has_dropped()) {
            deliver_undropped(list, pieces_.dropped(), sink);
        } else if (list.count > 0) {
            sink.add_pieces(list);
        }
        bounds[0] = *last;
        if (first_byte > kSliceLength) pieces_.interrupt->check();  // text with no safe cut
    }
}

}  // namespace tokmill
