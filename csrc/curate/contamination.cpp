#include "curate/contamination.h"

#include "base/errors.h"

namespace tokmill {
namespace {

constexpr size_t kMaxWords = size_t{1} << 30;
constexpr size_t kRunsAtOnce = 64;  // whose places are fetched from memory together

constexpr uint32_t high_half(Word word) { return static_cast<uint32_t>(word >> 32); }
constexpr uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash) | 1; }

// How much of a word each unit is, in sixths. In a script with no spaces, the units are letters.
constexpr size_t kWholeWord = 6, kMostUnitsPerWord = 3;
constexpr size_t weight_of(Word word) {
    if (writing_of(word) == Writing::kKana) return kWholeWord / 2;
    return writing_of(word) == Writing::kSoutheastAsian ? kWholeWord / 3 : kWholeWord;
}

}  // namespace

uint64_t EvaluationIndex::Filter::bits_of(uint64_t hash) {
    const auto bit = [hash](unsigned shift) { return uint64_t{1} << (hash >> shift & 63); };
    return bit(0) | bit(6) | bit(12) | bit(18);
}

EvaluationIndex::EvaluationIndex(const TextList& items, size_t ngram, size_t least_words,
                                 Interrupt& interrupt)
    : ngram_(ngram),
      least_words_(least_words),
      long_runs_(std::min(ngram, kMaxNgram)),
      short_runs_(std::min({least_words, ngram, kMaxNgram})) {
    if (ngram == 0 || least_words == 0 || ngram > kMaxNgram)
        throw InputError("a run of words is empty, or too long");
    for (size_t length = 0; length <= kMostUnitsPerWord * ngram; ++length)
        run_lengths_.emplace_back(length);
    Words words;
    std::vector<size_t> lengths;
    for (size_t number = 0; number < items.size(); ++number) {
        interrupt.check();
        words.assign(items[number], Numbers::kKept);
        measure_runs(words.view(), lengths);
        if (lengths.empty()) {
            ++items_too_short_;
            continue;
        }
        if (words_.size() + words.size() > kMaxWords)
            throw InputError("the evaluation sets have over a billion words; use fewer at a time");
        items_.push_back({number, words_.size()});
        std::ranges::transform(words.view(), std::back_inserter(words_), high_half);
        Filter& filter = filter_for(lengths[0]);
        filter.runs += lengths.size();
        filter.anchors += lengths.size() + filter.stride - 1;
        for (const size_t length : lengths) {
            if (std::ranges::count(filter.lengths, length, &Words::RunLength::length) == 0)
                filter.lengths.push_back(run_lengths_[length]);
        }
    }
    for (Filter* filter : {&long_runs_, &short_runs_}) {
        filter->blocks = filter->anchors / 4 + 1024;  // 16 bits for each
        filter->bits = Pages(filter->blocks * sizeof(uint64_t));
        std::ranges::sort(filter->lengths, std::greater(), &Words::RunLength::length);
    }
    const size_t slots = (long_runs_.runs + short_runs_.runs) * 3 / 2 + 1;
    slot_memory_ = Pages(slots * sizeof(Slot));
    slots_ = {slot_memory_.as<Slot>(), slots};
    for (const Item& item : items_) {
        interrupt.check();
        words.assign(items[item.number], Numbers::kKept);
        measure_runs(words.view(), lengths);
        add_runs(item, words, lengths);
    }
}

// Fills in the length of the run that begins at each of an item's words, as long as one fits.
void EvaluationIndex::measure_runs(std::span<const Word> words,
                                   std::vector<size_t>& lengths) const {
    lengths.clear();
    size_t start = 0, weight = 0;
    for (size_t end = 0; end < words.size(); ++end) {
        weight += weight_of(words[end]);
        for (; weight >= ngram_ * kWholeWord; ++start) {
            lengths.push_back(end + 1 - start);
            weight -= weight_of(words[start]);
        }
    }
    const bool is_long_enough = weight >= least_words_ * kWholeWord || words.size() >= ngram_;
    if (lengths.empty() && is_long_enough) lengths.push_back(words.size());
}

EvaluationIndex::Filter& EvaluationIndex::filter_for(size_t run_length) {
    return run_length >= long_runs_.shortest ? long_runs_ : short_runs_;
}

void EvaluationIndex::add_runs(const Item& item, const Words& words,
                               std::span<const size_t> lengths) {
    Filter& filter = filter_for(lengths[0]);
    for (size_t first = 0; first < lengths.size(); first += kRunsAtOnce) {
        const size_t count = std::min(kRunsAtOnce, lengths.size() - first);
        std::array<uint64_t, kRunsAtOnce> hashes;
        for (size_t i = 0; i < count; ++i) {
            hashes[i] = words.hash_of_run(first + i, run_lengths_[lengths[first + i]]);
            prefetch(&slots_[multiply_wide(hashes[i], slots_.size()).high]);
        }
        for (size_t start = first; start < first + count + filter.stride - 1; ++start) {
            const uint64_t hash = words.hash_of_run(start, filter.anchor);
            filter.block_of(hash) |= Filter::bits_of(hash);
        }
        for (size_t i = 0; i < count; ++i) {
            const size_t start = first + i;
            Slot& slot = slots_[slot_of(hashes[i], words.view().subspan(start, lengths[start]))];
            if (slot.tag == 0)
                slot = {tag_of(hashes[i]), static_cast<uint32_t>(item.start + start)};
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

std::optional<size_t> EvaluationIndex::item_at_anchor(const Words& document, size_t anchor,
                                                      const Filter& filter) const {
    for (size_t start = anchor - std::min(anchor, filter.stride - 1); start <= anchor; ++start) {
        for (const Words::RunLength run : filter.lengths) {
            if (start + run.length > document.size()) continue;
            const auto words = document.view().subspan(start, run.length);
            const Slot slot = slots_[slot_of(document.hash_of_run(start, run), words)];
            if (slot.tag != 0) return item_at(slot.start).number;
        }
    }
    return std::nullopt;
}

std::optional<size_t> EvaluationIndex::find_by(const Filter& filter, const Words& document) const {
    if (filter.runs == 0 || document.size() < filter.shortest) return std::nullopt;
    const size_t anchors = (document.size() - filter.anchor.length) / filter.stride + 1;
    for (size_t first = 0; first < anchors; first += kRunsAtOnce) {
        const size_t count = std::min(kRunsAtOnce, anchors - first);
        std::array<uint64_t, kRunsAtOnce> hashes;
        for (size_t i = 0; i < count; ++i) {
            hashes[i] = document.hash_of_run((first + i) * filter.stride, filter.anchor);
            prefetch(&filter.block_of(hashes[i]));
        }
        for (size_t i = 0; i < count; ++i) {
            if ((~filter.block_of(hashes[i]) & Filter::bits_of(hashes[i])) != 0) continue;
            const size_t anchor = (first + i) * filter.stride;
            if (const auto item = item_at_anchor(document, anchor, filter)) return item;
        }
    }
    return std::nullopt;
}

std::optional<size_t> EvaluationIndex::find(const Words& document) const {
    const std::optional<size_t> item = find_by(long_runs_, document);
    return item ? item : find_by(short_runs_, document);
}

}  // namespace tokmill
