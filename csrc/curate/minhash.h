// Near duplicates. MinHash proposes pairs, and their exact Jaccard similarity decides.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "curate/words.h"

namespace tokmill {

// The hashes of a text's runs of five words, and its MinHash signature.
class MinHash {
public:
    static constexpr size_t kShingleWords = 5, kSlots = 128, kMaxBands = 32;

    // The bands are as long as they can be while nine in ten pairs of this similarity share one.
    explicit MinHash(double similarity);

    size_t bands() const { return bands_; }

    // Texts with different salts have no shingle in common. Returns false if this one has none.
    bool assign(Bytes text, uint64_t salt);

    // Returns a band's key, which is never 0. The key modulo kMaxBands is the band's number.
    uint64_t band_key(size_t band) const;

    std::span<const uint64_t> shingles() const { return shingles_.view(); }
    const std::array<uint64_t, kSlots>& signature() const { return signature_; }

private:
    void sketch();

    size_t rows_ = 1, bands_ = kMaxBands;
    Words words_;
    Buffer<uint64_t> shingles_;
    std::array<uint64_t, kSlots> signature_{};
};

// A hash of a prompt's digits and last words. A long instruction would make any two prompts alike,
// so records count as near each other only if these are equal. `words` is scratch space.
uint64_t prompt_key(Bytes prompt, Words& words);

// One text's distinct shingles, to compare with those of others.
class ShingleSet {
public:
    void assign(std::span<const uint64_t> shingles);
    const std::vector<uint32_t>& members() const { return members_; }

    // Whether the Jaccard similarity with another set's members is at least `least`.
    bool is_similar(std::span<const uint32_t> others, double least) const;

private:
    size_t slot_of(uint32_t shingle) const;

    std::vector<uint32_t> members_, slots_;  // a slot of 0 is empty
};

// The documents that have been kept so far. Each new one is compared only with these, so a chain
// of small changes never removes a document that is unlike the one that is kept.
class NearDuplicateIndex {
public:
    // A shorter answer, such as a label, does not show that two records teach the same.
    static constexpr size_t kLeastAnswerWords = 20;

    struct Document {
        int64_t number;
        Bytes text;
        std::vector<Bytes> answers;  // each of which must be similar too
        uint64_t salt;
        uint32_t shared_bands;  // a bit for each band whose key some other document has too
        bool is_always_kept;
    };

    explicit NearDuplicateIndex(double similarity);

    // Returns the number of a kept document that this one is near, or else keeps it.
    std::optional<int64_t> add(const Document& document);

private:
    using ShortSignature = std::array<uint8_t, MinHash::kSlots>;

    struct Kept {
        int64_t number;
        ShortSignature signature;
        std::vector<uint32_t> shingles;
        std::vector<std::vector<uint32_t>> shingles_of_answers;
    };

    struct KeyHash {
        size_t operator()(uint64_t key) const { return scramble(key ^ kProcessSeed[0]); }
    };

    bool read_answers(const Document& document);
    bool is_near(const Kept& kept) const;
    std::vector<size_t> best_candidates(std::span<const uint64_t> keys,
                                        const ShortSignature& signature) const;

    double similarity_;
    MinHash minhash_;
    Words answer_words_;
    ShingleSet shingles_;  // of the document that is being added
    std::vector<ShingleSet> answers_;
    std::vector<Kept> kept_;
    std::unordered_map<uint64_t, std::vector<size_t>, KeyHash> buckets_;  // by band key
};

}  // namespace tokmill
