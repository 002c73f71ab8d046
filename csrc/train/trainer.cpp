#include "train/trainer.h"

#include "train/pair_index.h"

namespace tokmill {
namespace {

// Both the threshold and the floor are lowered by this factor.
constexpr uint64_t kStep = 8;

// On real text, the last of n merges seldom has a count below the total weight / (n * this).
constexpr uint64_t kFloorDivisor = 128;

constexpr uint32_t on_left(TokenId neighbour) { return 2 * neighbour; }
constexpr uint32_t on_right(TokenId neighbour) { return 2 * neighbour + 1; }

}  // namespace

Trainer::Trainer(PieceTable pieces, const BaseVocabulary& base, TrainOptions options,
                 Interrupt& interrupt)
    : options_(std::move(options)) {
    options_.min_frequency = std::max<uint64_t>(options_.min_frequency, 1);
    start_from(std::move(pieces), base, interrupt);
    const uint64_t merges = std::max<uint64_t>(options_.merges, 1);
    set_floor(cells_->total_weight() / merges / kFloorDivisor, interrupt);
}

// The pieces and the encoders are freed here, before the pairs need memory.
void Trainer::start_from(PieceTable pieces, const BaseVocabulary& base, Interrupt& interrupt) {
    BaseEncoder base_encoder(base.tokens, base.rules, base.id_count, options_.threads);
    cells_ = std::make_unique<Cells>(pieces, options_.min_piece_count, base_encoder,
                                     options_.threads, interrupt);
    pieces = {};
    tokens_ = base_encoder.tokens();
    widths_.assign(tokens_.size(), 1);
    for (const std::string& token : base_encoder.unreachable_tokens()) {
        options_.token_rules.reserve(token);
        if (!base.rules.list) options_.token_rules.keep_unreachable(token);
    }
}

void Trainer::set_floor(uint64_t floor, Interrupt& interrupt) {
    floor_ = std::max(floor, options_.min_frequency);
    pairs_ = {};
    pairs_ = index_pairs(*cells_, widths_, floor_, options_.threads, interrupt);
    uint64_t highest = 0;
    for (PairIndex pair = 1; pair < pairs_.size(); ++pair) {
        highest = std::max(highest, pairs_[pair].count);
    }
    set_threshold(highest / kStep);
}

// The queue must be empty.
void Trainer::set_threshold(uint64_t threshold) {
    threshold_ = std::max(threshold, floor_);
    for (PairIndex pair = 1; pair < pairs_.size(); ++pair) enqueue(pair);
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
PairIndex Trainer::take_best(Interrupt& interrupt) {
    while (true) {
        while (!queue_.empty()) {
            std::ranges::pop_heap(
                queue_, [&](const Candidate& a, const Candidate& b) { return loses_to(a, b); });
            const Candidate top = queue_.back();
            queue_.pop_back();
            const Pair& pair = pairs_[top.pair];
            if (top.count != pair.count) {
                enqueue(top.pair);
                continue;
            }
            const Bytes left = tokens_.bytes(pair.left), right = tokens_.bytes(pair.right);
            if (options_.token_rules.allows(left, right)) return top.pair;
            interrupt.check();
        }
        if (threshold_ > floor_) {
            set_threshold(threshold_ / kStep);
        } else if (floor_ > options_.min_frequency) {
            set_floor(floor_ / kStep, interrupt);
        } else {
            return kNoPair;
        }
    }
}

std::optional<LearnedMerge> Trainer::merge_next(Interrupt& interrupt) {
    if (std::exchange(has_ended_, true)) return std::nullopt;
    const PairIndex best = take_best(interrupt);
    if (best == kNoPair) return std::nullopt;
    const LearnedMerge merge{pairs_[best].left, pairs_[best].right, pairs_[best].count};
    const auto merged = static_cast<TokenId>(tokens_.size());
    std::string bytes(to_chars(tokens_.bytes(merge.left)));
    tokens_.add(to_bytes(bytes.append(to_chars(tokens_.bytes(merge.right)))), merged);
    widths_.push_back(widths_[merge.left] + widths_[merge.right]);
    changes_.resize(2 * tokens_.size());

    replace_occurrences(best, merged);
    apply_changes(merged);
    pairs_[best].count = 0;
    has_ended_ = false;
    return merge;
}

// Changes are gathered by neighbour, so that each pair's record is touched once for the merge.
void Trainer::replace_occurrences(PairIndex pair, TokenId merged) {
    constexpr size_t kAhead = Pairs::kReadAhead;
    const TokenId left = pairs_[pair].left;
    const uint32_t left_width = widths_[left], right_width = widths_[pairs_[pair].right];
    const uint32_t* position = pairs_.positions() + pairs_[pair].first_position;
    const uint32_t* const end = pairs_.positions() + pairs_[pair + 1].first_position;
    Cell* const cells = cells_->data();
    for (size_t i = 0; i < kAhead; ++i) prefetch(cells + position[i]);

    // The loop keeps the lists' ends in registers, and has no branch on whether a neighbour is new.
    Change* const changes = changes_.data();
    changed_.clear();
    uint32_t* changed_end = changed_.room(changes_.size());
    new_positions_.clear();
    NewPosition* new_positions_end = new_positions_.room(2 * static_cast<size_t>(end - position));
    const auto change_for = [&](uint32_t index) -> Change& {
        Change& change = changes[index];
        *changed_end = index;
        changed_end += (change.lost | change.positions) == 0 ? 1 : 0;
        return change;
    };
    const auto gain = [&](Change& change, uint32_t index, uint32_t at, uint64_t weight) {
        change.gained += weight;
        ++change.positions;
        *new_positions_end++ = {at, index};
    };
    for (; position != end; ++position) {
        prefetch(cells + position[kAhead] - left_width);
        prefetch(cells + position[kAhead] + right_width + 1);
        const uint32_t at = *position;
        if (cells[at].pair != pair) continue;
        const uint64_t weight = cells_->weight(at);
        const uint32_t first = at - left_width + 1, last = at + right_width;

        if (const TokenId before = cells[first - 1].token; before != kGap) {
            Change& change = change_for(on_left(before));
            // If that neighbour was made just now, its old pair with this token has been counted as
            // lost.
            if (before != merged) {
                change.old_pair = std::exchange(cells[first - 1].pair, kNoPair);
                change.lost += weight;
            }
            gain(change, on_left(before), first - 1, weight);
        }
        if (const TokenId after = cells[last + 1].token; after != kGap) {
            Change& change = change_for(on_right(after));
            change.old_pair = cells[last].pair;
            change.lost += weight;
            // If that neighbour is about to merge too, it will record the pair between the two.
            const bool merges_too = after == left && cells[last + left_width].pair == pair;
            if (!merges_too) gain(change, on_right(after), last, weight);
        }
        cells[at].pair = cells[last].pair = kNoPair;
        cells[first].token = merged;
        cells[last].token = merged;
    }
    changed_.set_end(changed_end);
    new_positions_.set_end(new_positions_end);
}

void Trainer::apply_changes(TokenId merged) {
    constexpr size_t kAhead = 16;
    pairs_.reserve(changed_.size(), new_positions_.size());
    for (const uint32_t index : changed_.view()) prefetch(&pairs_[changes_[index].old_pair]);
    for (const uint32_t index : changed_.view()) {
        Change& change = changes_[index];
        pairs_[change.old_pair].count -= change.lost;
        if (change.gained < floor_) continue;
        const TokenId neighbour = index / 2;
        change.new_pair = index == on_left(neighbour)
                              ? pairs_.add(neighbour, merged, change.gained, change.positions)
                              : pairs_.add(merged, neighbour, change.gained, change.positions);
        change.positions = pairs_[change.new_pair].first_position;
        enqueue(change.new_pair);
    }

    Cell* const cells = cells_->data();
    uint32_t* const positions = pairs_.positions();
    std::fill_n(new_positions_.room(kAhead), kAhead, NewPosition{});
    for (const NewPosition& position : new_positions_.view()) {
        prefetch(cells + (&position)[kAhead].at);
        Change& change = changes_[position.change];
        if (change.new_pair == kNoPair) continue;
        cells[position.at].pair = change.new_pair;
        positions[change.positions++] = position.at;
    }
    for (const uint32_t index : changed_.view()) changes_[index] = {};
}

}  // namespace tokmill
