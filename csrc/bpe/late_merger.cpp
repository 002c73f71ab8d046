#include "bpe/late_merger.h"

#include <functional>

#include "simd/best_instructions.h"

namespace tokmill {
namespace {

constexpr size_t kShortPiece = 32;  // tokens

// As in ShortMerger, tokens stay where they started, and a bit says which are still there. Each has
// a candidate: its priority with the next token in the high bits, and its position in the low bits.
TokenId* merge_short(const LateMerges& merges, std::span<TokenId> ids, TokenId* out) {
    constexpr int32_t kNoCandidate = kNoMerge * kShortPiece;
    std::array<int32_t, kShortPiece> candidates{};
    candidates.fill(kNoCandidate);
    const auto note_pair = [&](size_t at, size_t next) {
        return candidates[at] =
                   static_cast<int32_t>(merges.priority(ids[at], ids[next]) * kShortPiece + at);
    };
    int32_t best = kNoCandidate;
    for (size_t at = 0; at + 1 < ids.size(); ++at) best = std::min(best, note_pair(at, at + 1));

    uint64_t alive = (uint64_t{1} << ids.size()) - 1;
    while (best < kNoCandidate) {
        const size_t at = static_cast<size_t>(best) % kShortPiece;
        const uint64_t earlier = alive & ((uint64_t{1} << at) - 1);
        uint64_t later = alive & (~uint64_t{1} << at);
        const auto gone = static_cast<size_t>(std::countr_zero(later));
        alive ^= uint64_t{1} << gone;
        later ^= uint64_t{1} << gone;
        ids[at] = merges.result(static_cast<Symbol>(best) / kShortPiece);
        candidates[at] = candidates[gone] = kNoCandidate;
        if (earlier != 0) note_pair(static_cast<size_t>(63 - std::countl_zero(earlier)), at);
        if (later != 0) note_pair(at, static_cast<size_t>(std::countr_zero(later)));
        best = kNoCandidate;
        TOKMILL_KEEP_LOOP
        for (const int32_t candidate : candidates) best = std::min(best, candidate);
    }
    for (; alive != 0; alive &= alive - 1)
        *out++ = ids[static_cast<size_t>(std::countr_zero(alive))];
    return out;
}

}  // namespace

LateMerges::LateMerges(std::span<const Merge> merges) : pairs_(merges.size(), merges.size()) {
    for (const Merge& merge : merges) {
        pairs_.add(merge.left, merge.right, kFirstPriority + static_cast<Symbol>(results_.size()));
        results_.push_back(merge.merged);
    }
}

TokenId* LateMerger::merge(const LateMerges& merges, std::span<TokenId> ids, TokenId* out,
                           Interrupt& interrupt) {
    if (ids.size() == 1) {
        *out = ids[0];
        return out + 1;
    }
    with_best_instructions([&] {
        out = ids.size() <= kShortPiece ? merge_short(merges, ids, out)
                                        : merge_by_heap(merges, ids, out, interrupt);
    });
    return out;
}

TokenId* LateMerger::merge_by_heap(const LateMerges& merges, std::span<TokenId> ids, TokenId* out,
                                   Interrupt& interrupt) {
    constexpr size_t kMergesPerInterruptCheck = 1 << 16;
    const auto size = static_cast<uint32_t>(ids.size());

    // A merge takes one from the queue and adds at most two.
    Link* const links = links_.room(size + 1);
    uint64_t* const queue = queue_.room(2 * size_t{size});
    uint64_t* queue_end = queue;
    const auto note_pair = [&](uint32_t at) {
        const uint32_t next = links[at].next;
        links[at].priority = next < size ? merges.priority(ids[at], ids[next]) : kNoMerge;
        *queue_end = uint64_t{links[at].priority} << 32 | at;
        queue_end += links[at].priority != kNoMerge ? 1 : 0;
        return links[at].priority != kNoMerge;
    };
    for (uint32_t at = 0; at < size; ++at) {
        links[at] = {at - 1, at + 1, kNoMerge};
        note_pair(at);
    }
    std::make_heap(queue, queue_end, std::greater());

    for (size_t round = 1; queue_end != queue; ++round) {
        std::pop_heap(queue, queue_end--, std::greater());
        const auto at = static_cast<uint32_t>(*queue_end);
        if (links[at].priority != *queue_end >> 32) continue;
        Link& gone = links[links[at].next];
        ids[at] = merges.result(links[at].priority);
        gone.priority = kNoMerge;
        links[at].next = gone.next;
        links[gone.next].previous = at;
        if (note_pair(at)) std::push_heap(queue, queue_end, std::greater());
        if (at > 0 && note_pair(links[at].previous)) {
            std::push_heap(queue, queue_end, std::greater());
        }
        if (round % kMergesPerInterruptCheck == 0) interrupt.check();
    }
    for (uint32_t at = 0; at < size; at = links[at].next) *out++ = ids[at];
    return out;
}

void LateMerger::trim() {
    links_.clear_and_trim();
    queue_.clear_and_trim();
}

}  // namespace tokmill
