#include "regex/matcher.h"

#include <map>

namespace tokmill {
namespace {

using Node = Program::Node;

constexpr size_t kMaxClasses = 2048;

// Whether this is how tiktoken splits. Its matcher fails on an empty match, so those may be
// skipped.
bool keeps_only_matches(Behavior behavior, bool invert) {
    return behavior == Behavior::kRemoved && invert;
}

}  // namespace

Matcher::Matcher(const Regex& regex, Behavior behavior, bool invert)
    : program_(regex, /*skips_empty=*/keeps_only_matches(behavior, invert)),
      alphabet_(program_.sets),
      behavior_(behavior),
      invert_(invert) {
    if (alphabet_.size() > kMaxClasses) throw PatternTooLarge();
    for (const CharSet& set : program_.sets) {
        for (size_t kind = 0; kind < alphabet_.size(); ++kind) {
            members_.push_back(set.contains(alphabet_.example_of(static_cast<uint16_t>(kind))));
        }
    }
    std::vector<uint32_t> sets_behind;
    for (Program::Index index = 0; index < size(); ++index) {
        const Node& node = program_.nodes[index];
        if (node.kind == Node::kChar) char_nodes_.push_back(index);
        if (node.kind == Node::kBehind) sets_behind.push_back(node.set);
    }

    // A character that no look-behind accepts is as good as none.
    std::map<std::vector<bool>, Context> known{{std::vector<bool>(sets_behind.size()), kNoChar}};
    for (size_t index = 0; index < alphabet_.size(); ++index) {
        const auto kind = static_cast<Alphabet::Class>(index);
        std::vector<bool> accepted;
        accepted.reserve(sets_behind.size());
        for (const uint32_t set : sets_behind) accepted.push_back(contains(set, kind));
        const auto [entry, is_new] = known.emplace(accepted, static_cast<Context>(known.size()));
        if (is_new) context_examples_.push_back(kind);
        contexts_.push_back(entry->second);
    }
}

void Matcher::resolve(Context before, const Ahead& ahead, Outcomes& outcomes) const {
    outcomes.resize(size());
    size_t chars = 0;
    for (Program::Index index = 0; index < size(); ++index) {
        const Node& node = program_.nodes[index];
        Program::Index outcome = index;
        if (node.kind == Node::kBranch) {
            outcome = outcomes[outcomes[node.test] != Program::kFail ? node.yes : node.no];
        } else if (node.kind == Node::kChar) {
            outcome = ahead.live[chars++] ? index : Program::kFail;
        } else if (node.kind == Node::kBehind) {
            const bool accepts = before != kNoChar && contains(node.set, context_examples_[before]);
            outcome = accepts ? Program::kAccept : Program::kFail;
        }
        outcomes[index] = outcome;
    }
}

Matcher::Ahead Matcher::step_back(CharCode code, const Outcomes& after) const {
    const Alphabet::Class kind = code / 2;
    Ahead ahead{std::vector<bool>(char_nodes_.size()), contexts_[kind], (code & kEndsPiece) != 0};
    for (size_t i = 0; i < char_nodes_.size(); ++i) {
        const Node& node = program_.nodes[char_nodes_[i]];
        if (after[node.yes] != Program::kFail && contains(node.set, kind)) ahead.live[i] = true;
    }
    return ahead;
}

bool Matcher::cuts_between(bool left_matches, bool right_matches) const {
    const bool left = left_matches != invert_, right = right_matches != invert_;
    switch (behavior_) {
        case Behavior::kContiguous:
            return left != right;
        case Behavior::kMergedWithPrevious:
            return left || !right;
        case Behavior::kMergedWithNext:
            return !left || right;
        case Behavior::kIsolated:
        case Behavior::kRemoved:
            break;
    }
    return true;
}

Label Matcher::step_forward(Walk& walk, const Ahead& ahead, const Outcomes& before) const {
    const auto takes_char = [](Program::Index outcome) { return outcome > Program::kAccept; };
    const bool was_matching = walk.node != Walk::kAtStart && walk.node != Walk::kInGap;
    const bool goes_on = was_matching && takes_char(before[walk.node]);
    const Program::Index outcome = before[goes_on ? walk.node : program_.start];
    const bool matches = takes_char(outcome);

    bool starts_piece = false;
    if (walk.node == Walk::kAtStart) {
        starts_piece = true;
    } else if (outcome == Program::kAccept && !was_matching) {
        // An empty match divides a gap, though not right after another match.
        starts_piece = cuts_between(false, true) || cuts_between(true, false);
    } else if (!goes_on && (was_matching || matches)) {
        starts_piece = cuts_between(was_matching, matches);
    }

    walk = {matches ? program_.nodes[outcome].yes : Walk::kInGap, ahead.context};
    if (ahead.ends_piece) walk = {};
    Label label = starts_piece ? kStartsPiece : 0;
    if (drops() && matches != invert_) label |= kDropped;
    return label;
}

void Matcher::label_without_tables(std::span<CharCode> codes_to_labels,
                                   Interrupt& interrupt) const {
    // Keeping the first pass's result for every character could take gigabytes. Only the result at
    // each block's end is kept, and the block is scanned again when its turn comes.
    constexpr size_t kBlock = 1024;
    const Ahead end = at_end();
    Outcomes outcomes;
    std::vector<Ahead> in_block;
    const auto pass_back = [&](std::span<const CharCode> block, const Ahead& after) {
        in_block.assign(block.size() + 1, after);
        for (size_t i = block.size(); i-- > 0;) {
            const Ahead& next = (block[i] & kEndsPiece) != 0 ? end : in_block[i + 1];
            resolve(contexts_[block[i] / 2], next, outcomes);
            in_block[i] = step_back(block[i], outcomes);
        }
        interrupt.check();
    };
    const auto block_at = [&](size_t index) {
        const std::span rest = codes_to_labels.subspan(index * kBlock);
        return rest.first(std::min(rest.size(), kBlock));
    };

    std::vector<Ahead> after_block(codes_to_labels.size() / kBlock + 1, end);
    for (size_t index = after_block.size() - 1; index > 0; --index) {
        pass_back(block_at(index), after_block[index]);
        after_block[index - 1] = in_block[0];
    }
    Walk walk;
    for (size_t index = 0; index < after_block.size(); ++index) {
        const std::span block = block_at(index);
        pass_back(block, after_block[index]);
        for (size_t i = 0; i < block.size(); ++i) {
            resolve(walk.context, in_block[i], outcomes);
            block[i] = step_forward(walk, in_block[i], outcomes);
        }
    }
}

}  // namespace tokmill
