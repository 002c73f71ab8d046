// Token ids to Python lists and back.
#pragma once

#include <vector>

#include "base/buffer.h"
#include "base/types.h"
#include "bindings/bindings.h"
#include "bindings/gil.h"

namespace tokmill {

// Converts ids to a Python list. It makes each id's int object once, since allocating one costs
// more than encoding its token. Where there is no GIL it keeps none: threads would contend for the
// reference counts of shared ints.
class ListMaker {
public:
    explicit ListMaker(size_t cached_ids) : ints_(kIsFreeThreaded ? 0 : cached_ids) {}

    py::object operator()(std::span<const TokenId> ids);

private:
    std::vector<py::object> ints_;
};

// Reads a sequence or an array of ints. A value that is not a 32-bit id raises OverflowError,
// unless `skip_invalid` is set.
void read_ids(py::handle tokens, bool skip_invalid, Buffer<TokenId>& out);

// Reads one id. Raises OverflowError if it does not fit 32 bits.
TokenId read_id(py::handle token);

// Stops the cycle collector from tracking a long list. The list must be new, and hold no mutable
// container.
void hide_from_collector(const py::object& list);

}  // namespace tokmill
