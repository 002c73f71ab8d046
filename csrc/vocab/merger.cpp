#include "vocab/merger.h"

#include <bit>

namespace tokmill {
namespace {

constexpr unsigned kShortBits = 5;
constexpr size_t kMaxShort = size_t{1} << kShortBits;
constexpr size_t kWindow = 224;  // with its overlap, a window usually fits a tree of 256 leaves

}  // namespace

std::span<const Symbol> Merger::merge(Bytes piece, Interrupt& interrupt) {
    result_.clear();
    piece.size() <= kMaxShort ? merge_short(piece, result_) : merge_long(piece, interrupt);
    return result_.view();
}

// Symbols stay at their first byte, and a mask says which are left. Each has a bid: what it makes
// with its right neighbour, above its position. The lowest bid is the next merge.
void Merger::merge_short(Bytes piece, Buffer<Symbol>& out) const {
    constexpr uint32_t kNoBid = kNoMerge << kShortBits;
    const auto size = static_cast<uint32_t>(piece.size());
    // The two extra items are neighbours that never merge, for the first symbol and the last.
    Symbol padded_symbols[kMaxShort + 2];
    uint32_t padded_bids[kMaxShort + 1];
    Symbol* symbols = padded_symbols + 1;
    uint32_t* bids = padded_bids + 1;
    symbols[-1] = symbols[size] = kNoMerge;
    uint32_t best = kNoBid;
    for (uint32_t at = 0; at < size; ++at) {
        symbols[at] = piece[at];
        bids[at] = at + 1 < size ? pairs_.find_bytes(&piece[at]) << kShortBits | at : kNoBid;
        best = std::min(best, bids[at]);
    }

    uint64_t alive = (uint64_t{2} << size) - 1;
    while (best < kNoBid) {
        const uint32_t at = best % kMaxShort;
        const Symbol merged = best >> kShortBits;
        const uint64_t later = alive & (~uint64_t{1} << at);
        const int gone = std::countr_zero(later), next = std::countr_zero(later & (later - 1));
        const int previous =
            static_cast<int>(std::bit_width(alive & ((uint64_t{1} << at) - 1))) - 1;
        const uint32_t left_bid = pairs_.find(symbols[previous], merged) << kShortBits |
                                  static_cast<uint32_t>(previous) % kMaxShort;
        const uint32_t right_bid = pairs_.find(merged, symbols[next]) << kShortBits | at;
        alive ^= uint64_t{1} << gone;
        symbols[at] = merged;

        // The scan leaves out the new bids, so that it runs while their lookups are under way.
        bids[previous] = bids[at] = bids[gone] = kNoBid;
        best = kNoBid;
        for (uint32_t i = 0; i < size; ++i) best = std::min(best, bids[i]);
        bids[previous] = left_bid;
        bids[at] = right_bid;
        best = std::min({best, left_bid, right_bid});
    }

    Symbol* end = out.room(size);
    for (alive ^= uint64_t{1} << size; alive != 0; alive &= alive - 1) {
        *end++ = symbols[std::countr_zero(alive)];
    }
    out.set_end(end);
}

// The same bids, as the leaves of a tournament tree: O(log n) for each merge. A symbol is stored
// at its first byte and its last, so that its size leads to both neighbours.
void Merger::merge_window(Bytes window, Buffer<Symbol>& out, Interrupt& interrupt) {
    constexpr uint64_t kNoBid = uint64_t{kNoMerge} << 32;
    constexpr size_t kMergesPerInterruptCheck = 1 << 16;
    const size_t size = window.size();
    Symbol* symbols = symbols_.room(size);
    uint64_t* tree = tournament_.room(2 * size);
    for (size_t at = 0; at < size; ++at) {
        symbols[at] = window[at];
        tree[size + at] =
            at + 1 < size ? uint64_t{pairs_.find_bytes(&window[at])} << 32 | at : kNoBid;
    }
    for (size_t node = size - 1; node > 0; --node) {
        tree[node] = std::min(tree[2 * node], tree[2 * node + 1]);
    }
    const auto place_bid = [&](size_t at, Symbol merged) {
        uint64_t best = tree[size + at] = uint64_t{merged} << 32 | at;
        for (size_t node = size + at; node > 1; node /= 2) {
            tree[node / 2] = best = std::min(best, tree[node ^ 1]);
        }
    };

    for (size_t merges = 1; tree[1] < kNoBid; ++merges) {
        const size_t at = static_cast<uint32_t>(tree[1]);
        const auto merged = static_cast<Symbol>(tree[1] >> 32);
        const size_t gone = at + sizes_[symbols[at]], next = at + sizes_[merged];
        const Symbol left = at > 0 ? pairs_.find(symbols[at - 1], merged) : kNoMerge;
        const Symbol right = next < size ? pairs_.find(merged, symbols[next]) : kNoMerge;
        symbols[at] = symbols[next - 1] = merged;
        place_bid(gone, kNoMerge);
        place_bid(at, right);
        if (at > 0) place_bid(at - sizes_[symbols[at - 1]], left);
        if (merges % kMergesPerInterruptCheck == 0) interrupt.check();
    }
    for (size_t at = 0; at < size; at += sizes_[symbols[at]]) out.push_back(symbols[at]);
}

// A sequence of symbols is the result for its bytes exactly when each adjacent pair is the result
// for its own. So a long piece is merged a window at a time, each window starting a few symbols
// back: if it starts with the symbol that was there, it joins on. If not, it starts further back.
// A window adds as much as it redoes, which keeps the total near linear for any vocabulary.
void Merger::merge_long(Bytes piece, Interrupt& interrupt) {
    constexpr size_t kWindowsPerInterruptCheck = 256;
    size_t done = 0, overlap = 2;
    for (size_t windows = 1; done < piece.size(); ++windows) {
        const size_t kept = result_.size() - std::min(result_.size(), overlap);
        size_t redone = 0;
        for (const Symbol symbol : result_.view().subspan(kept)) redone += sizes_[symbol];
        const size_t added = std::min(piece.size() - done, std::max(kWindow, 3 * redone));
        window_result_.clear();
        merge_window(piece.subspan(done - redone, redone + added), window_result_, interrupt);
        if (kept == 0 || window_result_[0] == result_[kept]) {
            result_.set_end(result_.data() + kept);
            result_.append(window_result_.view());
            done += added;
            overlap = 2;
        } else {
            overlap *= 4;
        }
        if (windows % kWindowsPerInterruptCheck == 0) interrupt.check();
    }
}

void Merger::trim() {
    result_.clear_and_trim();
    window_result_.clear_and_trim();
    symbols_.clear_and_trim();
    tournament_.clear_and_trim();
}

}  // namespace tokmill
