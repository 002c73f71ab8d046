// Finds equal keys among many, and joins the documents that share one into groups.
#pragma once

#include <array>
#include <vector>

#include "base/interrupt.h"
#include "base/types.h"

namespace tokmill {

// Returns a hash that is the same on every machine. It is not cryptographic.
std::array<uint64_t, 2> hash_128(Bytes data);

// Each key is `width` numbers in a row. Returns, for each, the index of the first equal key.
std::vector<int64_t> first_equal_keys(std::span<const uint64_t> keys, size_t width,
                                      Interrupt& interrupt);

// A union-find structure over the numbers below a size. A group's root is its least number.
class DisjointSets {
public:
    explicit DisjointSets(size_t size);

    // These throw InputError for a number that is out of range.
    int64_t root_of(int64_t number);
    void join(int64_t first, int64_t second);

private:
    std::vector<int64_t> parents_;
};

}  // namespace tokmill
