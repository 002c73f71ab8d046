#include "train/pair_index.h"

#include "base/parallel.h"

namespace tokmill {
namespace {

constexpr uint32_t kCellsPerInterruptCheck = 1 << 20;

// One pair's counts during indexing. A first pass over the cells counts, and a second stores the
// positions.
struct Tally {
    uint64_t count;
    uint32_t positions;  // how many there are, and then where the next one goes
    PairIndex pair;

    void add_occurrence(const Cells& cells, uint32_t at) {
        count += cells.weight(at);
        ++positions;
    }

    void store_position(Cells& cells, uint32_t at, const Pairs& pairs) {
        cells.data()[at].pair = pair;
        if (pair != kNoPair) pairs.positions()[positions++] = at;
    }
};

PairIndex add_if_common(Pairs& pairs, TokenId left, TokenId right, const Tally& tally,
                        uint64_t floor) {
    if (tally.count < floor) return kNoPair;
    pairs.reserve(1, tally.positions);
    return pairs.add(left, right, tally.count, tally.positions);
}

// There are few enough pairs of bytes for each thread to have a tally of every one.
Pairs index_byte_pairs(Cells& cells, uint64_t floor, size_t threads, Interrupt& interrupt) {
    constexpr uint32_t kBytePairs = 1 << 16;
    const size_t ranges = std::min<size_t>(threads, cells.size() / kBytePairs + 1);
    std::vector<std::vector<Tally>> tallies(ranges);
    const auto for_each_pair = [&](auto visit) {
        run_tasks(ranges, ranges, interrupt, [&](size_t, size_t range) {
            tallies[range].resize(kBytePairs);
            Tally* const own = tallies[range].data();
            const Cell* const data = cells.data();
            const auto start_of = [&](uint64_t index) {
                return static_cast<uint32_t>((cells.size() - 1) * index / ranges);
            };
            for (uint32_t at = start_of(range), end = start_of(range + 1); at < end; ++at) {
                const TokenId left = data[at].token, right = data[at + 1].token;
                if ((left | right) < 256) visit(own[left << 8 | right], at);
                if (at % kCellsPerInterruptCheck == 0) interrupt.check();
            }
        });
    };
    for_each_pair([&](Tally& tally, uint32_t at) { tally.add_occurrence(cells, at); });

    Pairs pairs;
    for (TokenId both = 0; both < kBytePairs; ++both) {
        Tally total{};
        for (const auto& range : tallies) {
            total.count += range[both].count;
            total.positions += range[both].positions;
        }
        const PairIndex pair = add_if_common(pairs, both >> 8, both & 0xFF, total, floor);
        uint32_t position = pairs[pair].first_position;
        for (auto& range : tallies) {
            range[both].pair = pair;
            position += std::exchange(range[both].positions, position);
        }
    }
    for_each_pair([&](Tally& tally, uint32_t at) { tally.store_position(cells, at, pairs); });
    return pairs;
}

// The tallies of the pairs that occur, in an open-addressed table.
class TallyTable {
public:
    struct Slot {
        uint32_t left_plus_one;  // 0 in an empty slot
        TokenId right;
        Tally tally;
    };

    explicit TallyTable(size_t size) : memory_(size * sizeof(Slot)), size_(size) {}

    std::span<Slot> slots() const { return {memory_.as<Slot>(), size_}; }

    // Leaves room for half as many pairs as the smallest table has slots.
    void grow_if_half_full() {
        if (2 * used_ < size_) return;
        TallyTable larger(2 * size_);
        for (const Slot& slot : slots()) {
            if (slot.left_plus_one != 0) {
                larger.find(slot.left_plus_one - 1, slot.right) = slot.tally;
            }
        }
        *this = std::move(larger);
    }

    void prefetch_slot(TokenId left, TokenId right) const {
        prefetch(&slots()[hash(left, right) & (size_ - 1)]);
    }

    Tally& find(TokenId left, TokenId right) {
        for (size_t at = hash(left, right);; ++at) {
            Slot& slot = slots()[at & (size_ - 1)];
            if (slot.left_plus_one == left + 1 && slot.right == right) return slot.tally;
            if (slot.left_plus_one != 0) continue;
            slot = {left + 1, right, {}};
            ++used_;
            return slot.tally;
        }
    }

private:
    static size_t hash(uint64_t left, uint64_t right) {
        return fold_multiply((left << 32 | right) ^ kProcessSeed[0], kGoldenRatio);
    }

    Pages memory_;
    size_t size_, used_ = 0;
};

Pairs index_token_pairs(Cells& cells, std::span<const uint32_t> widths, uint64_t floor,
                        Interrupt& interrupt) {
    // The slots for this many pairs start loading before the first is visited.
    constexpr size_t kAtOnce = 256;
    TallyTable table(4 * kAtOnce);
    const auto for_each_pair = [&](auto visit) {
        struct Found {
            uint32_t at;
            TokenId left, right;
        };
        std::vector<Found> found;
        const Cell* const data = cells.data();
        for (uint32_t at = 0, rounds = 1; at + 1 < cells.size(); ++rounds) {
            table.grow_if_half_full();
            found.clear();
            while (found.size() < kAtOnce && at + 1 < cells.size()) {
                const TokenId left = data[at].token;
                const uint32_t next = at + (left == kGap ? 1 : widths[left]);
                const TokenId right = data[next].token;
                if (left != kGap && right != kGap) {
                    found.push_back({next - 1, left, right});
                    table.prefetch_slot(left, right);
                }
                at = next;
            }
            for (const Found& each : found) visit(table.find(each.left, each.right), each.at);
            if (rounds % (kCellsPerInterruptCheck / kAtOnce) == 0) interrupt.check();
        }
    };
    for_each_pair([&](Tally& tally, uint32_t at) { tally.add_occurrence(cells, at); });

    Pairs pairs;
    for (auto& [left_plus_one, right, tally] : table.slots()) {
        if (left_plus_one == 0) continue;
        tally.pair = add_if_common(pairs, left_plus_one - 1, right, tally, floor);
        tally.positions = pairs[tally.pair].first_position;
    }
    for_each_pair([&](Tally& tally, uint32_t at) { tally.store_position(cells, at, pairs); });
    return pairs;
}

}  // namespace

Pairs index_pairs(Cells& cells, std::span<const uint32_t> widths, uint64_t floor, size_t threads,
                  Interrupt& interrupt) {
    const bool has_only_bytes = widths.size() == 256 && std::ranges::max(widths) == 1;
    return has_only_bytes ? index_byte_pairs(cells, floor, threads, interrupt)
                          : index_token_pairs(cells, widths, floor, interrupt);
}

}  // namespace tokmill
