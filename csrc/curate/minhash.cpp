#include "curate/minhash.h"

#include <bit>

#include "base/errors.h"

namespace tokmill {
namespace {

// A bucket that fills up holds a site's boilerplate. Real duplicates share other bands too.
constexpr size_t kMaxBucketSize = 256;
// Only the candidates with the most equal slots are compared in full.
constexpr size_t kMaxComparisons = 32;
// The share of equal slots is within this of the true similarity, by over three deviations.
constexpr double kErrorOfEstimate = 0.15;

// Plain products give the same result on every platform, which std::pow does not promise.
double power(double base, size_t exponent) {
    double result = 1;
    for (size_t i = 0; i < exponent; ++i) result *= base;
    return result;
}

}  // namespace

MinHash::MinHash(double similarity) {
    const bool is_in_range = similarity > 0 && similarity <= 1;  // which NaN is not
    if (!is_in_range) throw InputError("the similarity is out of range");
    for (size_t rows = 2; rows <= 16; ++rows) {
        const size_t bands = std::min(kSlots / rows, kMaxBands);
        if (power(1 - power(similarity, rows), bands) > 0.1) break;
        rows_ = rows;
        bands_ = bands;
    }
}

bool MinHash::assign(Bytes text, uint64_t salt) {
    words_.assign(text, Numbers::kAllAlike);
    shingles_.clear();
    if (words_.size() < kShingleWords) return false;
    const size_t count = words_.size() - kShingleWords + 1;
    const Words::RunLength run(kShingleWords);
    const uint64_t mask = scramble(salt);
    uint64_t* out = shingles_.room(count);
    for (size_t start = 0; start < count; ++start) *out++ = words_.hash_of_run(start, run) ^ mask;
    shingles_.set_end(out);
    sketch();
    return true;
}

// Fast similarity sketching (arXiv 1704.04370). In each round, every shingle is hashed to one slot,
// which keeps the least hash of the earliest round. A long text fills all slots in one round.
void MinHash::sketch() {
    constexpr uint64_t kEmpty = ~uint64_t{0}, kRoundBeforeSorting = 4;
    signature_.fill(kEmpty);
    size_t hashed = 0;
    bool is_full = false;
    for (uint64_t round = 0; !is_full; ++round) {
        // A long text that repeats a few words would be gone through hundreds of times.
        if (round == kRoundBeforeSorting && shingles_.size() > 4 * kSlots) {
            uint64_t* const first = shingles_.data();
            std::sort(first, first + shingles_.size());
            shingles_.set_end(std::unique(first, first + shingles_.size()));
        }
        const uint64_t factor = scramble(round + 1) | 1;
        for (const uint64_t shingle : shingles_.view()) {
            const uint64_t hash = fold_multiply(shingle | 1, factor);  // 0 would never move
            uint64_t& slot = signature_[hash % kSlots];
            slot = std::min(slot, round << 32 | hash >> 32);
        }
        // Extra rounds change nothing, so a short text checks for a full signature only now and
        // then.
        hashed += shingles_.size();
        if (hashed >= kSlots / 2) {
            hashed = 0;
            is_full = std::ranges::find(signature_, kEmpty) == signature_.end();
        }
    }
}

uint64_t MinHash::band_key(size_t band) const {
    uint64_t key = 0;
    for (size_t row = 0; row < rows_; ++row)
        key = (key + signature_[band * rows_ + row]) * kGoldenRatio;
    return (scramble(key) | 1) * kMaxBands + band;
}

uint64_t prompt_key(Bytes prompt, Words& words) {
    constexpr size_t kLastWords = 16;
    words.assign(prompt, Numbers::kKept);
    const Words::RunLength run(std::min(words.size(), kLastWords));
    uint64_t key = words.hash_of_run(words.size() - run.length, run);
    for (const uint8_t byte : prompt) {
        if (byte >= '0' && byte <= '9') key = scramble(key + byte);
    }
    return key;
}

size_t ShingleSet::slot_of(uint32_t shingle) const {
    const size_t last = slots_.size() - 1;
    size_t slot = fold_multiply(shingle ^ kProcessSeed[0], kGoldenRatio) & last;
    while (slots_[slot] != 0 && slots_[slot] != shingle) slot = (slot + 1) & last;
    return slot;
}

void ShingleSet::assign(std::span<const uint64_t> shingles) {
    slots_.assign(std::bit_ceil(3 * shingles.size() + 1), 0);
    members_.clear();
    for (const uint64_t whole : shingles) {
        const uint32_t shingle = std::max(static_cast<uint32_t>(whole >> 32), 1U);
        if (std::exchange(slots_[slot_of(shingle)], shingle) == 0) members_.push_back(shingle);
    }
}

bool ShingleSet::is_similar(std::span<const uint32_t> others, double least) const {
    size_t shared = 0;
    for (const uint32_t shingle : others)
        shared += static_cast<size_t>(slots_[slot_of(shingle)] != 0);
    const size_t all = members_.size() + others.size() - shared;
    return all == 0 || static_cast<double>(shared) / static_cast<double>(all) >= least;
}

NearDuplicateIndex::NearDuplicateIndex(double similarity)
    : similarity_(similarity), minhash_(similarity) {}

// Returns false if one is too short.
bool NearDuplicateIndex::read_answers(const Document& document) {
    const Words::RunLength run(MinHash::kShingleWords);
    answers_.resize(document.answers.size());
    std::vector<uint64_t> shingles;
    for (size_t i = 0; i < answers_.size(); ++i) {
        answer_words_.assign(document.answers[i], Numbers::kKept);
        if (answer_words_.size() < kLeastAnswerWords) return false;
        shingles.clear();
        for (size_t start = 0; start + run.length <= answer_words_.size(); ++start)
            shingles.push_back(answer_words_.hash_of_run(start, run));
        answers_[i].assign(shingles);
    }
    return true;
}

bool NearDuplicateIndex::is_near(const Kept& kept) const {
    const auto is_similar = [&](const ShingleSet& own, const std::vector<uint32_t>& other) {
        return own.is_similar(other, similarity_);
    };
    return is_similar(shingles_, kept.shingles) &&
           std::ranges::equal(answers_, kept.shingles_of_answers, is_similar);
}

std::vector<size_t> NearDuplicateIndex::best_candidates(std::span<const uint64_t> keys,
                                                        const ShortSignature& signature) const {
    std::vector<size_t> candidates;
    for (const uint64_t key : keys) {
        if (const auto bucket = buckets_.find(key); bucket != buckets_.end())
            candidates.insert(candidates.end(), bucket->second.begin(), bucket->second.end());
    }
    std::ranges::sort(candidates);
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());

    const double most_unequal = (1 - similarity_ + kErrorOfEstimate) * MinHash::kSlots;
    std::vector<std::pair<unsigned, size_t>> ranked;  // by their unequal slots
    for (const size_t candidate : candidates) {
        const ShortSignature& other = kept_[candidate].signature;
        unsigned unequal = 0;
        for (size_t i = 0; i < MinHash::kSlots; ++i) unequal += other[i] == signature[i] ? 0 : 1;
        if (unequal <= most_unequal) ranked.emplace_back(unequal, candidate);
    }
    std::ranges::sort(ranked);
    candidates.resize(std::min(ranked.size(), kMaxComparisons));
    for (size_t i = 0; i < candidates.size(); ++i) candidates[i] = ranked[i].second;
    return candidates;
}

std::optional<int64_t> NearDuplicateIndex::add(const Document& document) {
    if (!read_answers(document) || !minhash_.assign(document.text, document.salt))
        return std::nullopt;
    std::vector<uint64_t> keys;
    for (size_t band = 0; band < minhash_.bands(); ++band) {
        if ((document.shared_bands >> band & 1) != 0) keys.push_back(minhash_.band_key(band));
    }
    ShortSignature signature;
    std::ranges::transform(minhash_.signature(), signature.begin(),
                           [](uint64_t slot) { return static_cast<uint8_t>(slot); });
    shingles_.assign(minhash_.shingles());

    if (!document.is_always_kept) {
        for (const size_t candidate : best_candidates(keys, signature)) {
            if (is_near(kept_[candidate])) return kept_[candidate].number;
        }
    }
    bool is_in_a_bucket = false;
    for (const uint64_t key : keys) {
        std::vector<size_t>& bucket = buckets_[key];
        if (bucket.size() == kMaxBucketSize) continue;
        bucket.push_back(kept_.size());
        is_in_a_bucket = true;
    }
    if (is_in_a_bucket) {
        Kept& kept = kept_.emplace_back(Kept{document.number, signature, shingles_.members(), {}});
        for (const ShingleSet& answer : answers_)
            kept.shingles_of_answers.push_back(answer.members());
    }
    return std::nullopt;
}

}  // namespace tokmill
