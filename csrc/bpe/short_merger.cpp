#include "bpe/short_merger.h"

#include <bit>

#include "simd/best_instructions.h"

namespace tokmill {
namespace {

constexpr int kPositionBits = 6;

constexpr int32_t make_candidate(Symbol merged, int32_t at) {
    return static_cast<int32_t>(merged << kPositionBits) | at;
}

constexpr int32_t kNoCandidate = make_candidate(kNoMerge, 0);

// The count is fixed, so that the loop is vectorised and has no exit to mispredict.
int32_t lowest_of_16(const int32_t* candidates) {
    int32_t best = kNoCandidate;
    TOKMILL_KEEP_LOOP
    for (int i = 0; i < 16; ++i) best = std::min(best, candidates[i]);
    return best;
}

}  // namespace

inline void ShortMerger::enclose(PieceState& state, size_t size) {
    state.symbols[0] = state.symbols[size + 1] = kNoMerge;
    state.alive = (uint64_t{4} << size) - 1;
    state.size = static_cast<uint32_t>(size);
}

// Returns the lowest candidate.
inline int32_t ShortMerger::start_from_bytes(PieceState& state, Bytes piece) const {
    const auto size = static_cast<int32_t>(piece.size());
    std::ranges::fill(state.candidates, kNoCandidate);
    int32_t best = kNoCandidate;
    for (int32_t at = 1; at < size; ++at) {
        const uint8_t* two = piece.data() + at - 1;
        state.symbols[at] = two[0];
        state.candidates[at] = make_candidate(pairs_.find_bytes(two), at);
        best = std::min(best, state.candidates[at]);
    }
    if (size > 0) state.symbols[size] = piece.back();
    enclose(state, piece.size());
    return best;
}

// Fills in the piece's symbols, with whole characters where possible, and prefetches what
// start_from_chars() will look up.
inline void ShortMerger::lay_out_chars(PieceState& state, Bytes piece) const {
    size_t size = 0;
    for (size_t at = 0; at < piece.size();) {
        const Char next = decode_utf8(piece, at);
        const Symbol whole = next.size > 1 ? whole_chars_.find(piece, at, next) : 0;
        state.symbols[++size] = whole != 0 ? whole : piece[at];
        at += whole != 0 ? next.size : 1;
        if (size > 1) pairs_.start_lookup(state.symbols[size - 1], state.symbols[size]);
    }
    enclose(state, size);
}

// Returns the lowest candidate.
inline int32_t ShortMerger::start_from_chars(PieceState& state) const {
    std::ranges::fill(state.candidates, kNoCandidate);
    int32_t best = kNoCandidate;
    for (int32_t at = 1; at < static_cast<int32_t>(state.size); ++at) {
        state.candidates[at] =
            make_candidate(pairs_.find_any(state.symbols[at], state.symbols[at + 1]), at);
        best = std::min(best, state.candidates[at]);
    }
    return best;
}

// Finishes the piece's two lookups, and returns the lowest candidate.
inline int32_t ShortMerger::collect_candidates(PieceState& state) {
    int32_t best = lowest_of_16(state.candidates + 1);
    if (state.size > 17) best = std::min(best, lowest_of_16(state.candidates + 17));
    const int32_t left = state.candidates[state.left_at] =
        make_candidate(PairTable::finish_lookup(state.left), state.left_at);
    const int32_t right = state.candidates[state.right_at] =
        make_candidate(PairTable::finish_lookup(state.right), state.right_at);
    return std::min({best, left, right});
}

inline void ShortMerger::pack(PieceState& state) {
    uint64_t rest = state.alive & ((uint64_t{2} << state.size) - 2);
    for (state.size = 0; rest != 0; rest &= rest - 1) {
        state.symbols[state.size++] = state.symbols[std::countr_zero(rest)];
    }
}

// Makes the best merge, and starts looking up what its result makes with each neighbour.
inline void ShortMerger::advance(PieceState& state) const {
    const int32_t best = state.best;
    const int32_t at = best & ((1 << kPositionBits) - 1);
    const uint64_t later = state.alive & (~uint64_t{1} << at);
    const int gone = std::countr_zero(later), next = std::countr_zero(later & (later - 1));
    const int previous = 63 - std::countl_zero(state.alive & ((uint64_t{1} << at) - 1));
    // NOLINTBEGIN(clang-analyzer-security.ArrayBound): `alive` always has both its end bits.
    const Symbol merged = pairs_.untie(static_cast<Symbol>(best >> kPositionBits),
                                       state.symbols[at], state.symbols[gone]);
    state.left = pairs_.start_lookup(state.symbols[previous], merged);
    state.right = pairs_.start_lookup(merged, state.symbols[next]);
    state.left_at = previous;
    state.right_at = at;
    state.alive ^= uint64_t{1} << gone;
    state.symbols[at] = merged;
    state.candidates[previous] = state.candidates[at] = state.candidates[gone] = kNoCandidate;
    // NOLINTEND(clang-analyzer-security.ArrayBound)
}

// No loop over the pieces branches on what a lookup finds, so the processor overlaps their work.
inline void ShortMerger::merge_in_rounds(std::span<const Bytes> pieces) {
    PieceState* active[kMaxPieces];
    size_t count = 0;
    const auto keep_if_mergeable = [&](PieceState& state, int32_t best) {
        state.best = best;
        active[count] = &state;
        count += best < kNoCandidate ? 1 : 0;
    };
    PieceState* of_chars[kMaxPieces];
    size_t char_piece_count = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
        const bool ends_in_ascii = pieces[i].empty() || pieces[i].back() < 0x80;
        if (ends_in_ascii) {
            keep_if_mergeable(states_[i], start_from_bytes(states_[i], pieces[i]));
        } else {
            lay_out_chars(states_[i], pieces[i]);
            of_chars[char_piece_count++] = &states_[i];
        }
    }
    for (PieceState* state : std::span(of_chars, char_piece_count))
        keep_if_mergeable(*state, start_from_chars(*state));
    while (count > 0) {
        const std::span round(active, std::exchange(count, 0));
        for (PieceState* state : round) advance(*state);
        for (PieceState* state : round) keep_if_mergeable(*state, collect_candidates(*state));
    }
    for (PieceState& state : std::span(states_, pieces.size())) pack(state);
}

void ShortMerger::merge(std::span<const Bytes> pieces) {
    with_best_instructions([&] { merge_in_rounds(pieces); });
}

}  // namespace tokmill
