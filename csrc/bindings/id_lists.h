// Token ids to Python lists and back.
#pragma once

#include <vector>

#include "base/buffer.h"
#include "base/types.h"
#include "bindings/bindings.h"
#include "bindings/gil.h"

namespace tokmill {

// Makes each id's int object once, since allocating one costs more than encoding its token. Where
// there is no GIL it keeps none: threads would contend for the reference counts of shared ints.
class ListMaker {
public:
    explicit ListMaker(size_t cached_ids) : ints_(kIsFreeThreaded ? 0 : cached_ids) {}

    py::object operator()(std::span<const TokenId> ids);

private:
    std::vector<py::object> ints_;
};

// Reads a sequence or an array of ints. One that is no 32-bit id is an OverflowError, or else
// skipped.
void read_ids(py::handle tokens, bool skip_invalid, Buffer<TokenId>& out);

// The same for one int.
TokenId read_id(py::handle token);

// For a new list that holds no container which could change.
void hide_from_collector(const py::object& list);

}  // namespace tokmill
