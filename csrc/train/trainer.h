// Learns merges from piece counts: again and again, the commonest pair of neighbours becomes a
// token.
//
// Each pair has a count and a list of the cells where it has been. A merge visits only those cells
// and changes only their neighbours. Every occurrence of a pair arises in the step that makes the
// newer of its tokens, so its list is written once, in order, and its count can only fall
// afterwards. A cell names its pair directly, so merging needs no hash table.
//
// Most pairs are too rare ever to be chosen, and one that starts below a floor is not kept. Should
// all the others fall below it too, the floor is lowered and the pairs are found afresh.
#pragma once

#include <optional>

#include "train/pairs.h"
#include "train/token_rules.h"

namespace tokmill {

struct TrainOptions {
    size_t merges = 1;                // about how many are wanted, which bears only on the speed
    bool greatest_bytes_win = false;  // ties otherwise go to the lowest (left id, right id)
    uint64_t min_frequency = 1;
    uint64_t min_piece_count = 1;
    TokenRules token_rules = {};
    size_t threads = 1;
};

// The vocabulary that training adds to.
struct BaseVocabulary {
    const TokenList& tokens;
    const MergeRules& rules;
    size_t id_count;  // new ids start here
};

// A merge that training chose, with its pair's count at that step.
struct LearnedMerge {
    TokenId left, right;
    uint64_t count;
};

// Learns BPE merges, one at a time.
class Trainer {
public:
    Trainer(PieceTable pieces, const BaseVocabulary& base, TrainOptions options,
            Interrupt& interrupt);

    // Makes the next token, whose id is the number of ids so far. Returns nothing once no pair is
    // left. If it throws, the trainer makes no more.
    std::optional<LearnedMerge> merge_next(Interrupt& interrupt);

    // Each id's bytes, at its own index. They are empty where it is no ordinary token.
    const TokenList& tokens() const { return tokens_; }

private:
    // A pair in the priority queue.
    struct Candidate {
        uint64_t count;  // the pair's count when it was queued, which may since have fallen
        PairIndex pair;
    };

    // What one merge does on one side to the pairs with one neighbouring token.
    struct Change {
        uint64_t lost = 0, gained = 0;
        PairIndex old_pair = kNoPair, new_pair = kNoPair;
        uint32_t positions = 0;
    };

    // A cell where a new pair starts, with the index of its Change.
    struct NewPosition {
        uint32_t at;
        uint32_t change;
    };

    void start_from(PieceTable pieces, const BaseVocabulary& base, Interrupt& interrupt);
    void set_floor(uint64_t floor, Interrupt& interrupt);
    void set_threshold(uint64_t threshold);

    bool loses_to(const Candidate& a, const Candidate& b) const;
    void enqueue(PairIndex pair);
    PairIndex take_best(Interrupt& interrupt);

    void replace_occurrences(PairIndex pair, TokenId merged);
    void apply_changes(TokenId merged);

    TrainOptions options_;
    TokenList tokens_;
    std::vector<uint32_t> widths_;  // by token: how many cells it covers
    std::unique_ptr<Cells> cells_;
    Pairs pairs_;
    uint64_t floor_ = 0;
    bool has_ended_ = false;  // also set during a step, which may throw halfway

    // A heap of the pairs whose count reached the threshold. Most pairs never do.
    std::vector<Candidate> queue_;
    uint64_t threshold_ = 0;

    std::vector<Change> changes_;  // two for each token: as a left neighbour, and as a right one
    Buffer<uint32_t> changed_;
    Buffer<NewPosition> new_positions_;
};

}  // namespace tokmill
