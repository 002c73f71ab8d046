#include "train/trainer.h"

namespace tokmill {
namespace {

// Each cell makes at most three places in all, and those are counted in 32 bits.
constexpr size_t kMaxCells = 1'400'000'000;

constexpr uint32_t kCellsPerInterruptCheck = 1 << 20;

constexpr uint32_t on_left(TokenId neighbour) { return 2 * neighbour; }
constexpr uint32_t on_right(TokenId neighbour) { return 2 * neighbour + 1; }

}  // namespace

Trainer::Trainer(PieceTable pieces, const TrainOptions& options, Interrupt& interrupt)
    : options_(options) {
    options_.min_frequency = std::max<uint64_t>(options_.min_frequency, 1);
    for (TokenId id = 0; id < 256; ++id) tokens_.add({&options_.alphabet[id], 1}, id);
    sizes_.assign(256, 1);
    lay_out(pieces, interrupt);
    pieces = {};
    pair_memory_ = Pages((2 * cells_.size() + (1 << 16) + 2) * sizeof(Pair));
    place_memory_ = Pages((3 * cells_.size() + 64) * sizeof(uint32_t));
    pairs_ = pair_memory_.as<Pair>();
    places_ = place_memory_.as<uint32_t>();
    index_byte_pairs(interrupt);
}

void Trainer::lay_out(const PieceTable& pieces, Interrupt& interrupt) {
    const auto is_used = [&](Bytes piece, uint64_t count) {
        return piece.size() > 1 && count >= options_.min_piece_count;
    };
    size_t size = 1;
    uint64_t total = 0;
    pieces.for_each(
        [&](Bytes piece, uint64_t count) {
            if (!is_used(piece, count)) return;
            size += piece.size() + 1;
            const Product pairs = multiply_wide(count, piece.size() - 1);
            total += pairs.low;
            if (pairs.high != 0 || total < pairs.low)
                throw InputError("the counts do not fit 64 bits");
        },
        interrupt);
    if (size > kMaxCells) {
        throw InputError("the distinct pieces are over the limit of 1.4 GB; raise min_piece_count");
    }
    cell_memory_ = Pages(size * sizeof(Cell));
    cells_ = {cell_memory_.as<Cell>(), size};

    // Small counts are their own index. The few larger ones get an entry each.
    constexpr uint32_t kSmallCounts = 1 << 12;
    for (uint32_t count = 0; count < kSmallCounts; ++count) weights_.push_back(count);
    std::array<TokenId, 256> id_of{};
    for (TokenId id = 0; id < 256; ++id) id_of[options_.alphabet[id]] = id;
    Cell* cell = cells_.data();
    *cell++ = {kNoToken, kNoPair, 0};
    pieces.for_each(
        [&](Bytes piece, uint64_t count) {
            if (!is_used(piece, count)) return;
            const auto weight =
                static_cast<uint32_t>(count < kSmallCounts ? count : weights_.size());
            if (count >= kSmallCounts) weights_.push_back(count);
            for (const uint8_t byte : piece) *cell++ = {id_of[byte], kNoPair, weight};
            *cell++ = {kNoToken, kNoPair, 0};
        },
        interrupt);
}

void Trainer::index_byte_pairs(Interrupt& interrupt) {
    std::vector<Change> pairs(1 << 16);
    const auto for_each_pair = [&](auto visit) {
        for (uint32_t at = 0; at + 1 < cells_.size(); ++at) {
            const TokenId left = cells_[at].token, right = cells_[at + 1].token;
            if ((left | right) < 256) visit(pairs[left << 8 | right], at);
            if (at % kCellsPerInterruptCheck == 0) interrupt.check();
        }
    };
    for_each_pair([&](Change& pair, uint32_t at) {
        pair.gained += weights_[cells_[at].weight];
        ++pair.places;
    });
    for (TokenId both = 0; both < pairs.size(); ++both) {
        Change& pair = pairs[both];
        pair.new_pair = add_pair(both >> 8, both & 0xFF, pair.gained, pair.places);
        pair.places = pairs_[pair.new_pair].first_place;
    }
    for_each_pair([&](Change& pair, uint32_t at) {
        cells_[at].pair = pair.new_pair;
        if (pair.new_pair != kNoPair) places_[pair.places++] = at;
    });
}

// A pair that can never be chosen is not kept.
Trainer::PairIndex Trainer::add_pair(TokenId left, TokenId right, uint64_t count, uint32_t places) {
    if (count < options_.min_frequency ||
        size_t{sizes_[left]} + sizes_[right] > options_.max_token_size) {
        return kNoPair;
    }
    Pair& pair = pairs_[pair_count_];
    pair = {count, left, right, pair.first_place};
    pairs_[pair_count_ + 1].first_place = pair.first_place + places;
    enqueue(pair_count_);
    return pair_count_++;
}

bool Trainer::loses_to(const Candidate& a, const Candidate& b) const {
    if (a.count != b.count) return a.count < b.count;
    const Pair &first = pairs_[a.pair], &second = pairs_[b.pair];
    if (!options_.greatest_bytes_win) {
        return std::pair(first.left, first.right) > std::pair(second.left, second.right);
    }
    const auto bytes = [&](TokenId id) { return to_chars(tokens_.bytes(id)); };
    return std::pair(bytes(first.left), bytes(first.right)) <
           std::pair(bytes(second.left), bytes(second.right));
}

void Trainer::enqueue(PairIndex pair) {
    if (pairs_[pair].count < threshold_) return;
    queue_.push_back({pairs_[pair].count, pair});
    std::ranges::push_heap(queue_,
                           [&](const Candidate& a, const Candidate& b) { return loses_to(a, b); });
}

// Counts only fall, so a candidate that is still true when it reaches the top is the best.
Trainer::PairIndex Trainer::take_best() {
    constexpr uint64_t kThresholdStep = 8;
    while (true) {
        while (!queue_.empty()) {
            std::ranges::pop_heap(
                queue_, [&](const Candidate& a, const Candidate& b) { return loses_to(a, b); });
            const Candidate top = queue_.back();
            queue_.pop_back();
            if (top.count == pairs_[top.pair].count) return top.pair;
            enqueue(top.pair);
        }
        if (threshold_ == options_.min_frequency) return kNoPair;
        if (threshold_ == ~uint64_t{0}) {
            threshold_ = 0;
            for (PairIndex pair = 1; pair < pair_count_; ++pair)
                threshold_ = std::max(threshold_, pairs_[pair].count);
        }
        threshold_ = std::max(threshold_ / kThresholdStep, options_.min_frequency);
        for (PairIndex pair = 1; pair < pair_count_; ++pair) enqueue(pair);
    }
}

std::optional<LearnedMerge> Trainer::merge_next() {
    const PairIndex best = take_best();
    if (best == kNoPair) return std::nullopt;
    const LearnedMerge merge{pairs_[best].left, pairs_[best].right, pairs_[best].count};
    const auto merged = static_cast<TokenId>(tokens_.size());
    std::string bytes(to_chars(tokens_.bytes(merge.left)));
    tokens_.add(to_bytes(bytes.append(to_chars(tokens_.bytes(merge.right)))), merged);
    sizes_.push_back(static_cast<uint32_t>(bytes.size()));
    changes_.resize(2 * tokens_.size());

    replace_occurrences(best, merged);
    apply_changes(merged);
    pairs_[best].count = 0;
    return merge;
}

Trainer::Change& Trainer::change_for(uint32_t index) {
    Change& change = changes_[index];
    if (change.lost == 0 && change.places == 0) changed_.push_back(index);
    return change;
}

// Changes are gathered by neighbour, so that each pair's record is touched once for the merge.
void Trainer::replace_occurrences(PairIndex pair, TokenId merged) {
    constexpr size_t kPrefetchDistance = 16;
    const uint32_t left_size = sizes_[pairs_[pair].left], size = sizes_[merged];
    const uint32_t* place = places_ + pairs_[pair].first_place;
    const uint32_t* const end = places_ + pairs_[pair + 1].first_place;
    Cell* const cells = cells_.data();
    for (size_t i = 0; i < kPrefetchDistance; ++i) prefetch(cells + place[i]);

    new_places_.clear();
    const auto gain = [&](Change& change, uint32_t index, uint32_t at, uint64_t weight) {
        change.gained += weight;
        ++change.places;
        new_places_.push_back({at, index});
    };
    for (; place != end; ++place) {
        prefetch(cells + place[kPrefetchDistance] - 1);
        prefetch(cells + place[kPrefetchDistance] + size);
        const uint32_t at = *place;
        if (cells[at].pair != pair) continue;
        const uint64_t weight = weights_[cells[at].weight];

        if (const TokenId before = cells[at - 1].token; before != kNoToken) {
            const uint32_t start = at - sizes_[before];
            Change& change = change_for(on_left(before));
            // If that neighbour was made just now, its old pair with us has been counted as lost.
            if (before != merged) {
                change.old_pair = cells[start].pair;
                change.lost += weight;
            }
            gain(change, on_left(before), start, weight);
        }
        if (const TokenId after = cells[at + size].token; after != kNoToken) {
            Change& change = change_for(on_right(after));
            change.old_pair = cells[at + left_size].pair;
            change.lost += weight;
            // If that neighbour is about to merge too, it will record the pair between us.
            if (cells[at + size].pair != pair) gain(change, on_right(after), at, weight);
        }
        cells[at].pair = cells[at + left_size].pair = kNoPair;
        cells[at].token = cells[at + size - 1].token = merged;
    }
}

void Trainer::apply_changes(TokenId merged) {
    for (const uint32_t index : changed_) prefetch(pairs_ + changes_[index].old_pair);
    for (const uint32_t index : changed_) {
        Change& change = changes_[index];
        const TokenId neighbour = index / 2;
        pairs_[change.old_pair].count -= change.lost;
        change.new_pair = index == on_left(neighbour)
                              ? add_pair(neighbour, merged, change.gained, change.places)
                              : add_pair(merged, neighbour, change.gained, change.places);
        change.places = pairs_[change.new_pair].first_place;
    }
    for (const NewPlace& place : new_places_.view()) {
        Change& change = changes_[place.change];
        cells_[place.at].pair = change.new_pair;
        if (change.new_pair != kNoPair) places_[change.places++] = place.at;
    }
    for (const uint32_t index : changed_) changes_[index] = {};
    changed_.clear();
}

}  // namespace tokmill
