// A text as a hash for each word, so that case, accents, spacing and punctuation do not count.
// No hash here depends on a random seed, since the workers of one run must agree.
#pragma once

#include <vector>

#include "base/buffer.h"
#include "base/hash.h"
#include "base/types.h"
#include "simd/kernel.h"

namespace tokmill {

// Texts that lie end to end.
class TextList {
public:
    // Throws InputError unless the offsets rise within the data.
    TextList(Bytes data, std::span<const int64_t> offsets);

    size_t size() const { return offsets_.size() - 1; }
    Bytes operator[](size_t index) const {
        const auto start = static_cast<size_t>(offsets_[index]);
        return data_.subspan(start, static_cast<size_t>(offsets_[index + 1]) - start);
    }

private:
    Bytes data_;
    std::span<const int64_t> offsets_;
};

using Word = uint64_t;

// In a script with no spaces, each letter counts as a word. A word's low byte says which it is.
enum class Writing : uint8_t { kSpaced, kHan, kKana, kSoutheastAsian };
constexpr Writing writing_of(Word word) { return static_cast<Writing>(word & 0xFF); }

enum class Numbers : uint8_t { kKept, kAllAlike };  // FineWeb writes every number as 0

// One text's words, and the hash of any run of them in constant time.
class Words {
public:
    void assign(Bytes text, Numbers numbers);

    size_t size() const { return words_.size(); }
    std::span<const Word> view() const { return words_.view(); }

    // A length of runs, with what hashing them needs.
    struct RunLength {
        explicit RunLength(size_t words);
        size_t length;
        uint64_t factor = 1;
    };

    uint64_t hash_of_run(size_t start, RunLength run) const {
        const uint64_t sum = prefixes_[start + run.length] - prefixes_[start] * run.factor;
        return fold_multiply(sum, kGoldenRatio);
    }

private:
    // These two add the words from a place on, and return where they stopped. The first takes
    // plain ASCII words whole. The second goes by characters, up to an ASCII separator.
    size_t add_slice(Bytes text, size_t first, Numbers numbers);
    size_t add_by_characters(Bytes text, size_t at, Numbers numbers);
    void find_runs(Bytes slice);
    void end_word();

    Buffer<Word> words_;
    Buffer<uint64_t> prefixes_;  // a polynomial hash of the words before each place

    // Scratch space.
    Buffer<uint8_t> letters_;  // of the word that is being read
    std::vector<uint8_t> padded_;
    std::vector<BlockMasks> masks_;
    std::vector<uint64_t> edge_bits_;
    Buffer<uint32_t> edges_;
};

}  // namespace tokmill
