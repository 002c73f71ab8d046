// Finds the evaluation item that a document shares a run of words with.
#pragma once

#include <optional>
#include <vector>

#include "base/interrupt.h"
#include "base/pages.h"
#include "curate/words.h"

namespace tokmill {

// The runs of words in all evaluation items. It never changes once built, so threads share it.
class EvaluationIndex {
public:
    static constexpr size_t kMaxNgram = 200;

    // An item is found by any `ngram` of its words in a row. A shorter one is found whole, if it
    // has `least_words`. Letters of Japanese count as half a word, and those of Thai as a third.
    EvaluationIndex(const TextList& items, size_t ngram, size_t least_words, Interrupt& interrupt);

    size_t items_too_short() const { return items_too_short_; }

    // Returns the number of an item that the document has a run of.
    std::optional<size_t> find(const Words& document) const;

private:
    // A Bloom filter of the anchors within runs of some lengths. Nearly every look-up ends here.
    // A run holds `stride` anchors in a row, so only every such anchor of a document is looked up.
    struct Filter {
        explicit Filter(size_t shortest_run)
            : shortest(shortest_run),
              stride(std::max<size_t>(shortest / 3, 1)),
              anchor(shortest + 1 - stride) {}

        uint64_t& block_of(uint64_t hash) const {
            return bits.as<uint64_t>()[multiply_wide(hash, blocks).high];
        }
        static uint64_t bits_of(uint64_t hash);

        size_t shortest, stride;
        Words::RunLength anchor;                // how many words are hashed
        std::vector<Words::RunLength> lengths;  // of the runs
        size_t runs = 0, anchors = 0, blocks = 0;
        Pages bits;
    };

    struct Slot {
        uint32_t tag;    // some bits of the run's hash, or 0 if the slot is empty
        uint32_t start;  // in `words_`
    };

    struct Item {
        size_t number, start;  // its start in `words_`
    };

    void measure_runs(std::span<const Word> words, std::vector<size_t>& lengths) const;
    Filter& filter_for(size_t run_length);
    void add_runs(const Item& item, const Words& words, std::span<const size_t> lengths);
    const Item& item_at(size_t start) const;
    size_t slot_of(uint64_t hash, std::span<const Word> run) const;
    std::optional<size_t> item_at_anchor(const Words& document, size_t anchor,
                                         const Filter& filter) const;
    std::optional<size_t> find_by(const Filter& filter, const Words& document) const;

    size_t ngram_, least_words_, items_too_short_ = 0;
    std::vector<Words::RunLength> run_lengths_;  // by their lengths
    Filter long_runs_, short_runs_;
    std::vector<Item> items_;
    std::vector<uint32_t> words_;  // of all items, cut down to half their bits
    Pages slot_memory_;
    std::span<Slot> slots_;
};

}  // namespace tokmill
