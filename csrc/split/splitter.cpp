#include "split/splitter.h"

#include <algorithm>

#include "base/errors.h"

namespace tokmill {
namespace {

// A slice of this length, with its masks, fits the L1 and L2 caches.
constexpr size_t kSliceLength = size_t{16} << 10;

// A list is filled in steps of this many blocks, until another step could overfill it.
constexpr size_t kStep = 4, kFull = kMaxPiecesAtOnce - kStep * kBlockSize;

}  // namespace

void Splitter::split(const Slice& slice, const AddedTokens& added, PieceSink& sink,
                     Interrupt& interrupt, Keeping keeping) {
    pieces_.interrupt = &interrupt;
    slice_start_ = 0;
    keeps_spans_ = keeping == Keeping::kSpansAndWords;
    const Text& text = slice.text;
    Follows follows = slice.starts_document ? Follows::kNothing : Follows::kCut;
    if (text.length() <= kSliceLength) return split_small(text, follows, added, sink);
    const CutFinder cuts(pipeline_, added, interrupt, keeping);
    for (size_t begin = 0; begin < text.length(); follows = Follows::kCut) {
        const size_t end = cuts.next(text, begin + kSliceLength);
        split_small(text.slice(begin, end), follows, added, sink);
        begin = end;
        interrupt.check();
    }
}

std::optional<AddedTokenSet::Match> Splitter::find(Bytes text, size_t done,
                                                   const AddedTokenSet& set,
                                                   const AddedTokens& added) const {
    for (;;) {
        const auto match = set.find(text, done);
        if (!match || (added.exempt.empty() && !added.only_verbatim)) return match;
        const size_t first = *alignments(&text[match->text_begin]),
                     last = *alignments(&text[match->end - 1]);
        const auto next = std::ranges::lower_bound(added.exempt, slice_start_ + first);
        const bool is_exempt = next != added.exempt.end() && *next <= slice_start_ + last;
        if (!is_exempt &&
            (!added.only_verbatim || contains_verbatim(match->original_text, first, last)))
            return match;
        done = match->text_begin + 1;
    }
}

bool Splitter::contains_verbatim(std::string_view text, size_t first, size_t last) const {
    if (text.empty()) return true;
    Buffer<uint8_t> original;
    slice_.slice(first, last + slice_.char_at(last).size).append_utf8(original);
    return to_chars(original.view()).find(text) != std::string_view::npos;
}

template <class Ordinary>
void Splitter::split_at_added_tokens(Bytes text, Follows follows, const AddedTokenSet& set,
                                     const AddedTokens& added, PieceSink& sink, Ordinary ordinary) {
    TextVersions& versions = pieces_.versions;
    const size_t version_count = versions.count();
    size_t done = 0;
    while (const auto match = set.empty() ? std::nullopt : find(text, done, set, added)) {
        if (match->begin > done) ordinary(text.subspan(done, match->begin - done), follows);
        versions.keep_first(version_count);
        sink.add_token(text.subspan(match->begin, match->end - match->begin), match->id);
        done = match->end;
        follows = Follows::kAddedToken;
    }
    if (done < text.size()) ordinary(text.subspan(done), follows);
}

void Splitter::split_small(const Text& text, Follows follows, const AddedTokens& added,
                           PieceSink& sink) {
    TextVersions& versions = pieces_.versions;
    slice_ = text;
    pieces_.is_first_slice = follows == Follows::kNothing;
    const bool keeps_alignments =
        keeps_spans_ || (pieces_.is_first_slice && pipeline_.needs_alignments());
    const Bytes bytes = versions.load(text, keeps_alignments);
    if (const auto match = added.disallowed.find(bytes)) {
        throw DisallowedSpecial({&bytes[match->begin], bytes.data() + match->end});
    }
    const auto pre_tokenize = [&](Bytes segment, Follows before) {
        pieces_.reset(segment);
        pieces_.follows = before;
        pipeline_.pre_tokenize(pieces_);
        pieces_.has_dropped() ? deliver_undropped(sink) : deliver_pieces(sink);
    };
    const auto normalize = [&](Bytes segment, Follows before) {
        split_at_added_tokens(pipeline_.normalize(segment, before, versions), before,
                              added.allowed_after_normalizing, added, sink, pre_tokenize);
    };
    split_at_added_tokens(bytes, follows, added.allowed, added, sink, normalize);
    slice_start_ += versions.original_length();
}

void Splitter::deliver_pieces(PieceSink& sink) {
    const Bytes text = pieces_.text();
    const size_t blocks = pieces_.blocks();

    // With these two changes, the bits show where pieces end.
    const Bits ends = pieces_.starts();
    ends.clear(0);
    ends.set(text.size());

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
        if (list.count > 0) sink.add_pieces(list);
        bounds[0] = *last;
        if (first_byte > kSliceLength) pieces_.interrupt->check();  // text with no safe cut
    }
}

// Pieces no longer end where the next begins, so their beginnings and ends are listed apart.
void Splitter::deliver_undropped(PieceSink& sink) {
    const Bytes text = pieces_.text();
    const size_t blocks = pieces_.blocks();
    const Bits edges = pieces_.starts(), dropped = pieces_.dropped();
    dropped.word(blocks - 1) |= ~uint64_t{0} << text.size() % kBlockSize;

    uint32_t begins[1 + kMaxPiecesAtOnce + kBlockSize], ends[1 + kMaxPiecesAtOnce + kBlockSize];
    uint32_t* last_begin = begins;
    After after_kept;
    for (size_t block = 0; block < blocks;) {
        const size_t first_byte = block * kBlockSize;
        uint32_t* last_end = ends;
        for (; block < blocks && last_end <= ends + kFull; block += kStep) {
            const size_t count = std::min(kStep, blocks - block);
            uint64_t begin_bits[kStep], end_bits[kStep];
            for (size_t i = 0; i < count; ++i) {
                const uint64_t kept = ~dropped.word(block + i);
                const uint64_t follows_kept = after_kept(kept);
                begin_bits[i] = kept & (edges.word(block + i) | ~follows_kept);
                end_bits[i] = follows_kept & (edges.word(block + i) | ~kept);
            }
            const auto first = static_cast<uint32_t>(block * kBlockSize);
            last_begin = kernel().list_bits({begin_bits, count}, first, last_begin);
            last_end = kernel().list_bits({end_bits, count}, first, last_end);
        }
        // The last piece to begin may end in the next list.
        const auto count = static_cast<size_t>(last_end - ends);
        const bool is_open = last_begin > begins + count;
        const uint32_t open_begin = is_open ? begins[count] : 0;
        std::fill_n(begins + count, kKeysAtOnce, 0);
        std::fill_n(ends + count, kKeysAtOnce, 0);
        if (count > 0) sink.add_pieces({text.data(), begins, ends, count});
        begins[0] = open_begin;
        last_begin = begins + (is_open ? 1 : 0);
        if (first_byte > kSliceLength) pieces_.interrupt->check();
    }
}

}  // namespace tokmill
