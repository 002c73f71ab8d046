#include "split/splitter.h"

#include <algorithm>

#include "base/errors.h"

namespace tokmill {
namespace {

// A slice with its masks fits the L1 and L2 caches.
constexpr size_t kSliceLength = size_t{16} << 10;
constexpr size_t kFrontPadding = 1;

// Pads what follows the front padding, and returns it.
Bytes pad(Buffer<uint8_t>& text) {
    std::memset(text.room(kReadPadding), 0, kReadPadding);
    return text.view().subspan(kFrontPadding);
}

// Hands each occurrence to the sink, and the stretches around them to `ordinary`.
template <class Ordinary>
void split_at_specials(Bytes text, const SpecialSet& set, PieceSink& sink, Ordinary ordinary) {
    while (const auto match = set.empty() ? std::nullopt : set.find(text)) {
        if (match->begin > 0) ordinary(text.first(match->begin));
        sink.add_special(&text[match->begin], match->id);
        text = text.subspan(match->end);
    }
    if (!text.empty()) ordinary(text);
}

}  // namespace

void Splitter::split(const Text& text, const SpecialRules& specials, PieceSink& sink,
                     Interrupt& interrupt) {
    interrupt_ = &interrupt;
    slice_offset_ = 0;
    if (text.length() <= kSliceLength) return split_slice(text, specials, sink);
    const CutFinder cuts(pattern_, specials, interrupt);
    for (size_t begin = 0; begin < text.length();) {
        const size_t end = cuts.next(text, begin + kSliceLength);
        split_slice(text.slice(begin, end), specials, sink);
        slice_offset_ += slice_.size() - kFrontPadding;
        begin = end;
        interrupt.check();
    }
}

void Splitter::split_slice(const Text& slice, const SpecialRules& specials, PieceSink& sink) {
    slice_.clear();
    slice_.push_back(0);
    if (slice.length() <= kMaxUncutSize) slice.append_utf8(slice_);
    if (std::max(slice.length(), slice_.size() - kFrontPadding) > kMaxUncutSize) {
        throw InputError(
            "over 1 GiB of text has no place where it can be cut safely; "
            "divide it into smaller documents");
    }
    const Bytes text = pad(slice_);
    if (const auto match = specials.disallowed.find(text)) {
        throw DisallowedSpecial({&text[match->begin], text.data() + match->end});
    }
    split_at_specials(text, specials.allowed, sink, [&](Bytes raw) {
        split_at_specials(pattern_.nfc ? normalize(raw) : raw, specials.allowed_after_normalizing,
                          sink, [&](Bytes ordinary) { split_ordinary(ordinary, sink); });
        rewrites_.clear();
    });
}

Bytes Splitter::normalize(Bytes text) {
    normalized_.clear();
    normalized_.push_back(0);
    normalized_offset_ = static_cast<size_t>(text.data() - slice_.data()) - kFrontPadding;
    normalize_nfc(text, normalized_, rewrites_);
    return rewrites_.empty() ? text : pad(normalized_);
}

void Splitter::split_ordinary(Bytes text, PieceSink& sink) {
    if (pattern_.prefix_space && text[0] != ' ') {
        // The byte before is ours: padding, or the end of a special token that is done with.
        text = {text.data() - 1, text.size() + 1};
        *const_cast<uint8_t*>(text.data()) = ' ';
    }
    pattern_.foreign ? split_by_foreign(text, sink) : split_by_grammar(text, sink);
}

void Splitter::split_by_grammar(Bytes text, PieceSink& sink) {
    const size_t blocks = block_count(text.size());
    BlockMasks* masks = masks_.room(blocks + 1);
    uint64_t* words = starts_.room(blocks + 1);
    std::fill_n(words, blocks + 1, 0);
    const Bits starts(words);

    classify_chars(text, masks);
    mark_piece_starts(pattern_.grammar, text, masks, starts);
    if (seams_ != nullptr) seams_->mark_seams(text, masks, starts);
    starts.clear(0);
    starts.set(text.size());

    // What is listed now is where each piece ends.
    constexpr size_t kBlocksAtOnce = kMaxPiecesAtOnce / kBlockSize;
    uint32_t bounds[1 + kMaxPiecesAtOnce + kBlockSize];
    bounds[0] = 0;
    for (size_t block = 0; block < blocks; block += kBlocksAtOnce) {
        const std::span some(words + block, std::min(kBlocksAtOnce, blocks - block));
        const uint32_t* end =
            kernel().list_bits(some, static_cast<uint32_t>(block * kBlockSize), bounds + 1);
        if (end - bounds > 1) sink.add_pieces(text.data(), {&bounds[0], end});
        bounds[0] = end[-1];
        if (block * kBlockSize > kSliceLength) interrupt_->check();  // text with no safe cut
    }
}

void Splitter::split_by_foreign(Bytes text, PieceSink& sink) {
    std::vector<Range> pieces;
    pattern_.foreign(text, pieces);
    std::vector<uint32_t> bounds;
    for (const Range& piece : pieces) {
        if (!bounds.empty() && (bounds.back() != piece.begin || bounds.size() > kMaxPiecesAtOnce)) {
            sink.add_pieces(text.data(), bounds);
            bounds.clear();
        }
        if (bounds.empty()) bounds.push_back(static_cast<uint32_t>(piece.begin));
        bounds.push_back(static_cast<uint32_t>(piece.end));
    }
    if (!bounds.empty()) sink.add_pieces(text.data(), bounds);
}

size_t Splitter::source_offset(const uint8_t* at) const {
    const auto offset_in = [&](const Buffer<uint8_t>& text) {
        return std::max(static_cast<size_t>(at - text.data()), kFrontPadding);
    };
    if (rewrites_.empty()) return slice_offset_ + offset_in(slice_) - kFrontPadding;
    const size_t offset = offset_in(normalized_), origin = slice_offset_ + normalized_offset_;
    auto rewrite = std::ranges::upper_bound(rewrites_, offset, {}, &Rewrite::output_begin);
    if (rewrite == rewrites_.begin()) return origin + offset - kFrontPadding;
    --rewrite;
    if (offset < rewrite->output_end) return origin + rewrite->input_begin;
    return origin + rewrite->input_end + (offset - rewrite->output_end);
}

void Splitter::trim() {
    slice_.clear_and_trim();
    normalized_.clear_and_trim();
    masks_.clear_and_trim();
    starts_.clear_and_trim();
    rewrites_ = std::vector<Rewrite>();
}

}  // namespace tokmill
