// Learns merges from piece counts: again and again, the commonest pair of neighbours becomes a
// token.
//
// The distinct pieces lie end to end, a cell for each byte. Each pair has a count and a list of
// the places where it has been. A merge visits only those places and changes only their
// neighbours. Every occurrence of a pair arises in the step that makes the newer of its tokens, so
// its list is written once, in order, and its count can only fall afterwards. A cell names its
// pair directly, so there is no hash table.
#pragma once

#include <array>
#include <optional>

#include "train/piece_counter.h"
#include "vocab/token_list.h"

namespace tokmill {

struct TrainOptions {
    std::array<uint8_t, 256> alphabet;  // the byte that each of the first ids stands for
    bool greatest_bytes_win = false;    // ties otherwise go to the lowest (left id, right id)
    uint64_t min_frequency = 1;
    uint64_t min_piece_count = 1;
    size_t max_token_size = kMaxTokenSize;
};

struct LearnedMerge {
    TokenId left, right;
    uint64_t count;
};

class Trainer {
public:
    Trainer(PieceTable pieces, const TrainOptions& options, Interrupt& interrupt);

    // Makes the next token, whose id is the number of tokens so far. Returns nothing once no pair
    // is left.
    std::optional<LearnedMerge> merge_next();

    const TokenList& tokens() const { return tokens_; }

private:
    using PairIndex = uint32_t;
    static constexpr PairIndex kNoPair = 0;

    struct Cell {
        TokenId token;    // in a token's first cell and its last; kNoToken between pieces
        PairIndex pair;   // in a token's first cell: what it forms with the next token
        uint32_t weight;  // the piece's count, as an index into `weights_`
    };

    struct Pair {
        uint64_t count;
        TokenId left, right;
        uint32_t first_place;  // its places run up to the next pair's first
    };

    struct Candidate {
        uint64_t count;  // the pair's count when it was queued, which may since have fallen
        PairIndex pair;
    };

    // What one merge does on one side to the pairs with one neighbouring token.
    struct Change {
        uint64_t lost = 0, gained = 0;
        PairIndex old_pair = kNoPair, new_pair = kNoPair;
        uint32_t places = 0;
    };

    struct NewPlace {
        uint32_t at;
        uint32_t change;
    };

    void lay_out(const PieceTable& pieces, Interrupt& interrupt);
    void index_byte_pairs(Interrupt& interrupt);
    PairIndex add_pair(TokenId left, TokenId right, uint64_t count, uint32_t places);

    bool loses_to(const Candidate& a, const Candidate& b) const;
    void enqueue(PairIndex pair);
    PairIndex take_best();

    void replace_occurrences(PairIndex pair, TokenId merged);
    Change& change_for(uint32_t index);
    void apply_changes(TokenId merged);

    TrainOptions options_;
    TokenList tokens_;
    std::vector<uint32_t> sizes_;  // by token
    std::vector<uint64_t> weights_;
    Pages cell_memory_;
    std::span<Cell> cells_;

    // Both have room for the most that there can be, since untouched pages cost nothing.
    Pages pair_memory_, place_memory_;
    Pair* pairs_ = nullptr;
    uint32_t* places_ = nullptr;
    PairIndex pair_count_ = 1;

    // A heap of the pairs whose count reached the threshold. Most pairs never do.
    std::vector<Candidate> queue_;
    uint64_t threshold_ = ~uint64_t{0};

    std::vector<Change> changes_;  // two for each token: as a left neighbour, and as a right one
    std::vector<uint32_t> changed_;
    Buffer<NewPlace> new_places_;
};

}  // namespace tokmill
