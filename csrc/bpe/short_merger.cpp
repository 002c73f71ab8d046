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

// A fixed count, so that the loop is vectorised and has no exit to mispredict.
int32_t lowest_of_16(const int32_t* candidates) {
    int32_t best = kNoCandidate;
    TOKMILL_KEEP_LOOP
    for (int i = 0; i < 16; ++i) best = std::min(best, candidates[i]);
    return best;
}

}  // namespace

inline void ShortMerger::enclose(Lane& lane, size_t size) {
    lane.symbols[0] = lane.symbols[size + 1] = kNoMerge;
    lane.alive = (uint64_t{4} << size) - 1;
    lane.size = static_cast<uint32_t>(size);
}

// Returns the lowest candidate.
inline int32_t ShortMerger::start_from_bytes(Lane& lane, Bytes piece) const {
    const auto size = static_cast<int32_t>(piece.size());
    std::ranges::fill(lane.candidates, kNoCandidate);
    int32_t best = kNoCandidate;
    for (int32_t at = 1; at < size; ++at) {
        const uint8_t* two = piece.data() + at - 1;
        lane.symbols[at] = two[0];
        lane.candidates[at] = make_candidate(pairs_.find_bytes(two), at);
        best = std::min(best, lane.candidates[at]);
    }
    if (size > 0) lane.symbols[size] = piece.back();
    enclose(lane, piece.size());
    return best;
}

// Also starts loading what start_from_chars() will look up.
inline void ShortMerger::lay_out_chars(Lane& lane, Bytes piece) const {
    size_t size = 0;
    for (size_t at = 0; at < piece.size();) {
        const Char next = decode_utf8(piece, at);
        const Symbol whole = next.size > 1 ? whole_chars_.find(piece, at, next) : 0;
        lane.symbols[++size] = whole != 0 ? whole : piece[at];
        at += whole != 0 ? next.size : 1;
        if (size > 1) pairs_.ask(lane.symbols[size - 1], lane.symbols[size]);
    }
    enclose(lane, size);
}

// Returns the lowest candidate.
inline int32_t ShortMerger::start_from_chars(Lane& lane) const {
    std::ranges::fill(lane.candidates, kNoCandidate);
    int32_t best = kNoCandidate;
    for (int32_t at = 1; at < static_cast<int32_t>(lane.size); ++at) {
        lane.candidates[at] =
            make_candidate(pairs_.find_any(lane.symbols[at], lane.symbols[at + 1]), at);
        best = std::min(best, lane.candidates[at]);
    }
    return best;
}

// Takes in the answers to the lane's queries, and returns the lowest candidate.
inline int32_t ShortMerger::collect_candidates(Lane& lane) {
    int32_t best = lowest_of_16(lane.candidates + 1);
    if (lane.size > 17) best = std::min(best, lowest_of_16(lane.candidates + 17));
    const int32_t left = lane.candidates[lane.left_at] =
        make_candidate(PairTable::answer(lane.left), lane.left_at);
    const int32_t right = lane.candidates[lane.right_at] =
        make_candidate(PairTable::answer(lane.right), lane.right_at);
    return std::min({best, left, right});
}

inline void ShortMerger::pack(Lane& lane) {
    uint64_t rest = lane.alive & ((uint64_t{2} << lane.size) - 2);
    for (lane.size = 0; rest != 0; rest &= rest - 1) {
        lane.symbols[lane.size++] = lane.symbols[std::countr_zero(rest)];
    }
}

// Makes the best merge, and asks what its result makes with each neighbour.
inline void ShortMerger::advance(Lane& lane) const {
    const int32_t best = lane.best;
    const int32_t at = best & ((1 << kPositionBits) - 1);
    const uint64_t later = lane.alive & (~uint64_t{1} << at);
    const int gone = std::countr_zero(later), next = std::countr_zero(later & (later - 1));
    const int previous = 63 - std::countl_zero(lane.alive & ((uint64_t{1} << at) - 1));
    // NOLINTBEGIN(clang-analyzer-security.ArrayBound): `alive` always has both its end bits.
    const Symbol merged = pairs_.untie(static_cast<Symbol>(best >> kPositionBits), lane.symbols[at],
                                       lane.symbols[gone]);
    lane.left = pairs_.ask(lane.symbols[previous], merged);
    lane.right = pairs_.ask(merged, lane.symbols[next]);
    lane.left_at = previous;
    lane.right_at = at;
    lane.alive ^= uint64_t{1} << gone;
    lane.symbols[at] = merged;
    lane.candidates[previous] = lane.candidates[at] = lane.candidates[gone] = kNoCandidate;
    // NOLINTEND(clang-analyzer-security.ArrayBound)
}

// No loop over the lanes branches on what a lane finds, so the processor overlaps their work.
inline void ShortMerger::merge_in_rounds(std::span<const Bytes> pieces) {
    Lane* active[kLanes];
    size_t count = 0;
    const auto keep_if_mergeable = [&](Lane& lane, int32_t best) {
        lane.best = best;
        active[count] = &lane;
        count += best < kNoCandidate ? 1 : 0;
    };
    Lane* of_chars[kLanes];
    size_t char_lanes = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
        const bool ends_in_ascii = pieces[i].empty() || pieces[i].back() < 0x80;
        if (ends_in_ascii) {
            keep_if_mergeable(lanes_[i], start_from_bytes(lanes_[i], pieces[i]));
        } else {
            lay_out_chars(lanes_[i], pieces[i]);
            of_chars[char_lanes++] = &lanes_[i];
        }
    }
    for (Lane* lane : std::span(of_chars, char_lanes))
        keep_if_mergeable(*lane, start_from_chars(*lane));
    while (count > 0) {
        const std::span round(active, std::exchange(count, 0));
        for (Lane* lane : round) advance(*lane);
        for (Lane* lane : round) keep_if_mergeable(*lane, collect_candidates(*lane));
    }
    for (Lane& lane : std::span(lanes_, pieces.size())) pack(lane);
}

void ShortMerger::merge(std::span<const Bytes> pieces) {
    with_best_instructions([&] { merge_in_rounds(pieces); });
}

}  // namespace tokmill
