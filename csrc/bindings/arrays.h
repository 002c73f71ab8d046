// Moving arrays between the core and numpy, which is imported only when one of these runs.
#pragma once

#include <pybind11/numpy.h>

#include <span>

#include "bindings/bindings.h"
#include "corpus/framing.h"

namespace tokmill {

using Int64Array = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;

inline std::span<const int64_t> span_of(const Int64Array& array) {
    return {array.data(), static_cast<size_t>(array.size())};
}

inline Int64Array copy_to_array(std::span<const int64_t> values) {
    return Int64Array(static_cast<py::ssize_t>(values.size()), values.data());
}

// Returns an array over `data`. The array keeps `owner`, which holds the data, alive.
template <class Owner>
py::array array_owning(Owner owner, const void* data, size_t count, const py::dtype& dtype) {
    auto held = std::make_unique<Owner>(std::move(owner));
    const py::capsule keeper(held.get(),
                             [](void* pointer) { delete static_cast<Owner*>(pointer); });
    std::ignore = held.release();
    return {dtype, {static_cast<py::ssize_t>(count)}, data, keeper};
}

inline py::tuple data_and_offsets(JoinedTexts& texts) {
    const Bytes bytes = texts.bytes.view();
    return py::make_tuple(
        array_owning(std::move(texts.bytes), bytes.data(), bytes.size(), py::dtype::of<uint8_t>()),
        copy_to_array(texts.offsets));
}

}  // namespace tokmill
