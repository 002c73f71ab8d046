#include "bpe/merger.h"

namespace tokmill {
namespace {

constexpr size_t kWindow = 224;  // with its overlap, a window usually fits a tree of 256 leaves

}  // namespace

std::span<const Symbol> Merger::merge(Bytes piece, Interrupt& interrupt) {
    if (piece.size() <= ShortMerger::kMaxSize) {
        short_pieces.merge({&piece, 1});
        return short_pieces.result(0);
    }
    result_.clear();
    merge_long(piece, interrupt);
    return result_.view();
}

// The merge candidates are as in ShortMerger, but are the leaves of a tournament tree: O(log n) for
// each merge. A symbol is stored at its first byte and its last, so that its size leads to both
// neighbours.
void Merger::merge_window(Bytes window, Buffer<Symbol>& out, Interrupt& interrupt) {
    constexpr uint64_t kNoCandidate = uint64_t{kNoMerge} << 32;
    constexpr size_t kMergesPerInterruptCheck = 1 << 16;
    const size_t size = window.size();
    Symbol* symbols = symbols_.room(size);
    uint64_t* tree = tournament_.room(2 * size);
    for (size_t at = 0; at < size; ++at) {
        symbols[at] = window[at];
        tree[size + at] =
            at + 1 < size ? uint64_t{pairs_.find_bytes(&window[at])} << 32 | at : kNoCandidate;
    }
    for (size_t node = size - 1; node > 0; --node) {
        tree[node] = std::min(tree[2 * node], tree[2 * node + 1]);
    }
    const auto set_candidate = [&](size_t at, Symbol merged) {
        uint64_t best = tree[size + at] = uint64_t{merged} << 32 | at;
        for (size_t node = size + at; node > 1; node /= 2) {
            tree[node / 2] = best = std::min(best, tree[node ^ 1]);
        }
    };

    for (size_t merges = 1; tree[1] < kNoCandidate; ++merges) {
        const size_t at = static_cast<uint32_t>(tree[1]);
        const size_t gone = at + sizes_[symbols[at]];
        const Symbol merged =
            pairs_.untie(static_cast<Symbol>(tree[1] >> 32), symbols[at], symbols[gone]);
        const size_t next = at + sizes_[merged];
        const Symbol left = at > 0 ? pairs_.find(symbols[at - 1], merged) : kNoMerge;
        const Symbol right = next < size ? pairs_.find(merged, symbols[next]) : kNoMerge;
        symbols[at] = symbols[next - 1] = merged;
        set_candidate(gone, kNoMerge);
        set_candidate(at, right);
        if (at > 0) set_candidate(at - sizes_[symbols[at - 1]], left);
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
