// The structures of Arrow's C data and stream interfaces. Their layouts are fixed by
// https://arrow.apache.org/docs/format/CDataInterface.html
#pragma once

#include <cstdint>
#include <memory>

namespace tokmill::arrow {

struct Schema {
    const char *format, *name, *metadata;
    int64_t flags, child_count;
    Schema **children, *dictionary;
    void (*release)(Schema*);
    void* private_data;
};

struct Array {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void** buffers;
    Array **children, *dictionary;
    void (*release)(Array*);
    void* private_data;
};

struct Stream {
    int (*get_schema)(Stream*, Schema*);
    int (*get_next)(Stream*, Array*);
    const char* (*get_last_error)(Stream*);
    void (*release)(Stream*);
    void* private_data;
};

// A deleter that calls an Arrow structure's own release callback. A structure whose `release` is
// null holds nothing.
struct Release {
    template <class Structure>
    void operator()(Structure* structure) const {
        if (structure->release != nullptr) structure->release(structure);
        delete structure;
    }
};

template <class Structure>
using Owned = std::unique_ptr<Structure, Release>;

}  // namespace tokmill::arrow
