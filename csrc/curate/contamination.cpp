#include "curate/contamination.h"

#include "base/errors.h"
#include "base/pages.h"

namespace tokmill {
namespace {

constexpr size_t kMaxWords = size_t{1} << 30;
constexpr size_t kRunsAtOnce = 64;  // whose places are fetched from memory together

constexpr uint32_t high_half(Word word) { return static_cast<uint32_t>(word >> 32); }
constexpr uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash) | 1; }

// How many of an item's units make one word, since a script with no spaces has letters for units.
size_t units_per_word(std::span<const Word> words) {
    size_t kana = 0, southeast_asian = 0;
    for (const Word word : words) {
        kana += static_cast<size_t>(writing_of(word) == Writing::kKana);
        southeast_asian += static_cast<size_t>(writing_of(word) == Writing::kSoutheastAsian);
    }
    if (2 * southeast_asian > words.size()) return 3;
    return 4 * kana > words.size() ? 2 : 1;
}

}  // namespace

uint64_t EvaluationIndex::Filter::bits_of(uint64_t hash) {
    const auto bit = [hash](unsigned shift) { return uint64_t{1} << (hash >> shift & 63); };
    return bit(0) | bit(6) | bit(12) | bit(18);
}

EvaluationIndex::EvaluationIndex(const TextList& items, size_t ngram, size_t least_words,
                                 Interrupt& interrupt)
    : long_runs_(std::min(ngram, kMaxNgram)),
      short_runs_(std::min({least_words, ngram, kMaxNgram})) {
    if (ngram == 0 || least_words == 0 || ngram > kMaxNgram)
        throw InputError("a run of words is empty, or too long");
    Words words;
    for (size_t number = 0; number < items.size(); ++number) {
        interrupt.check();
        words.assign(items[number], Numbers::kKept);
        const size_t scale = units_per_word(words.view());
        if (words.size() < std::min(std::min(least_words, ngram) * scale, ngram)) {
            ++items_too_short_;
            continue;
        }
        if (words_.size() + words.size() > kMaxWords)
            throw InputError("the evaluation sets have over a billion words; use fewer at a time");
        const Item& item =
            items_.emplace_back(Item{number, words_.size(), std::min(ngram * scale, words.size())});
        std::ranges::transform(words.view(), std::back_inserter(words_), high_half);
        Filter& filter = filter_for(item.run_length);
        filter.runs += words.size() - item.run_length + 1;
        if (std::ranges::count(filter.lengths, item.run_length, &Words::RunLength::length) == 0)
            filter.lengths.emplace_back(item.run_length);
    }
    for (Filter* filter : {&long_runs_, &short_runs_}) {
        filter->bits.resize(filter->runs / 4 + 1024);  // 16 bits for each run
        std::ranges::sort(filter->lengths, std::greater(), &Words::RunLength::length);
    }
    slots_.resize((long_runs_.runs + short_runs_.runs) * 3 / 2 + 1);
    for (const Item& item : items_) {
        interrupt.check();
        words.assign(items[item.number], Numbers::kKept);
        add_runs(item, words);
    }
}

EvaluationIndex::Filter& EvaluationIndex::filter_for(size_t run_length) {
    return run_length >= long_runs_.anchor.length ? long_runs_ : short_runs_;
}

void EvaluationIndex::add_runs(const Item& item, const Words& words) {
    Filter& filter = filter_for(item.run_length);
    const Words::RunLength run(item.run_length);
    const size_t count = words.size() - run.length + 1;
    for (size_t first = 0; first < count; first += kRunsAtOnce) {
        const size_t stop = std::min(first + kRunsAtOnce, count);
        for (size_t start = first; start < stop; ++start) {
            prefetch(&slots_[multiply_wide(words.hash_of_run(start, run), slots_.size()).high]);
            filter.add(words.hash_of_run(start, filter.anchor));
        }
        for (size_t start = first; start < stop; ++start) {
            const uint64_t hash = words.hash_of_run(start, run);
            Slot& slot = slots_[slot_of(hash, words.view().subspan(start, run.length))];
            if (slot.tag == 0) slot = {tag_of(hash), static_cast<uint32_t>(item.start + start)};
        }
    }
}

const EvaluationIndex::Item& EvaluationIndex::item_at(size_t start) const {
    return *(std::ranges::upper_bound(items_, start, std::less(), &Item::start) - 1);
}

// Returns the slot that holds this run, or else the empty one where it would go.
size_t EvaluationIndex::slot_of(uint64_t hash, std::span<const Word> run) const {
    for (size_t place = multiply_wide(hash, slots_.size()).high;; ++place) {
        if (place == slots_.size()) place = 0;
        const Slot slot = slots_[place];
        if (slot.tag == 0) return place;
        if (slot.tag != tag_of(hash) || slot.start + run.size() > words_.size()) continue;
        const auto stored = std::span(words_).subspan(slot.start, run.size());
        if (std::ranges::equal(run, stored, std::equal_to(), high_half)) return place;
    }
}

std::optional<size_t> EvaluationIndex::item_starting_at(const Words& document, size_t start,
                                                        const Filter& filter) const {
    for (const Words::RunLength run : filter.lengths) {
        if (start + run.length > document.size()) continue;
        const auto words = document.view().subspan(start, run.length);
        const Slot slot = slots_[slot_of(document.hash_of_run(start, run), words)];
        if (slot.tag != 0) return item_at(slot.start).number;
    }
    return std::nullopt;
}

std::optional<size_t> EvaluationIndex::find(const Words& document) const {
    for (size_t first = 0; first < document.size(); first += kRunsAtOnce) {
        for (const Filter* filter : {&long_runs_, &short_runs_}) {
            if (filter->runs == 0 || first + filter->anchor.length > document.size()) continue;
            const size_t count =
                std::min(kRunsAtOnce, document.size() - filter->anchor.length + 1 - first);
            std::array<uint64_t, kRunsAtOnce> hashes;
            for (size_t i = 0; i < count; ++i) {
                hashes[i] = document.hash_of_run(first + i, filter->anchor);
                prefetch(&filter->bits[filter->place_of(hashes[i])]);
            }
            for (size_t i = 0; i < count; ++i) {
                if (!filter->may_have(hashes[i])) continue;
                if (const auto item = item_starting_at(document, first + i, *filter)) return item;
            }
        }
    }
    return std::nullopt;
}

}  // namespace tokmill
