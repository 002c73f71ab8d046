// Any token file, as the reader sees it: borrowed extents of memory, end to end, with one id type.
#pragma once

#include <vector>

#include "base/types.h"

namespace tokmill {

class TokenStream {
public:
    // Ids are little-endian integers of 1, 2, 4 or 8 bytes, at any alignment.
    TokenStream(std::vector<Bytes> extents, size_t id_size, bool is_signed);

    uint64_t size() const { return starts_.back(); }
    size_t id_size() const { return id_size_; }

    // Throws InputError unless the range is inside the stream, which the methods below all check.
    void check_range(uint64_t start, uint64_t count) const;

    void copy(uint64_t start, uint64_t count, uint8_t* out) const;
    void widen(uint64_t start, uint64_t count, int64_t* out) const;
    bool any_nonzero(uint64_t start, uint64_t count) const;

    // Starts loading a range into the CPU's cache, or from disk into memory.
    void prefetch(uint64_t start, uint64_t count) const;
    void read_ahead(uint64_t start, uint64_t count) const;

private:
    template <class Visit>
    void for_each_run(uint64_t start, uint64_t count, Visit visit) const;

    std::vector<Bytes> extents_;
    std::vector<uint64_t> starts_{0};
    size_t id_size_;
    bool is_signed_;
};

}  // namespace tokmill
