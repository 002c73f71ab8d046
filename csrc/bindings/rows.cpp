// Mapped files, token streams and the sampler.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <deque>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "rows/sampler.h"

namespace tokmill {
namespace {

py::array map_file(const std::filesystem::path& path) {
    auto file = std::make_unique<MappedFile>(path);
    const Bytes bytes = file->bytes();
    py::array array =
        array_owning(std::move(file), bytes.data(), bytes.size(), py::dtype::of<uint8_t>());
    array.attr("setflags")(false);
    return array;
}

struct PyTokenStream {
    PyTokenStream(const py::iterable& extents, size_t id_size, bool is_signed)
        : stream(hold(extents), id_size, is_signed) {}

    std::vector<Bytes> hold(const py::iterable& extents) {
        std::vector<Bytes> all;
        for (const py::handle extent : extents) all.push_back(buffers.emplace_back(extent).bytes());
        return all;
    }

    std::deque<HeldBuffer> buffers;
    TokenStream stream;
};

py::array copy_range(const PyTokenStream& self, uint64_t start, uint64_t count) {
    self.stream.check_range(start, count);
    py::array_t<uint8_t> bytes(static_cast<py::ssize_t>(count * self.stream.id_size()));
    uint8_t* out = bytes.mutable_data();
    without_gil([&](Interrupt&) { self.stream.copy(start, count, out); }, count > 1 << 16);
    return bytes;
}

// Makes inputs and targets of this shape, and has `fill` write them.
template <class Fill>
py::tuple make_batch(size_t rows, size_t length, Fill fill) {
    Int64Array inputs({rows, length}), targets({rows, length});
    int64_t *x = inputs.mutable_data(), *y = targets.mutable_data();
    without_gil([&](Interrupt&) { fill(x, y); });
    return py::make_tuple(inputs, targets);
}

const TokenStream* stream_of(const PyTokenStream* held) {
    return held == nullptr ? nullptr : &held->stream;
}

py::tuple gather(const PyTokenStream& tokens, const PyTokenStream* loss_mask,
                 const std::vector<uint64_t>& starts, size_t length) {
    const WindowSet windows{
        .tokens = &tokens.stream, .loss_mask = stream_of(loss_mask), .starts = {}};
    return make_batch(starts.size(), length, [&](int64_t* x, int64_t* y) {
        for (size_t row = 0; row < starts.size(); ++row)
            windows.read(starts[row], length, x + row * length, y + row * length);
    });
}

Int64Array starts_with_loss(const PyTokenStream& loss_mask, const Int64Array& starts,
                            size_t length) {
    std::vector<int64_t> kept;
    for (const int64_t start : span_of(starts)) {
        if (loss_mask.stream.any_nonzero(static_cast<uint64_t>(start) + 1, length))
            kept.push_back(start);
    }
    return copy_to_array(kept);
}

// A WindowSet, and what keeps its tokens and starts alive.
struct PyWindowSet {
    PyWindowSet(const py::object& tokens, const py::object& loss_mask, uint64_t count,
                uint64_t stride, const Int64Array& starts)
        : keep_alive(py::make_tuple(tokens, loss_mask, starts)),
          set{.tokens = &tokens.cast<const PyTokenStream&>().stream,
              .loss_mask = stream_of(loss_mask.cast<const PyTokenStream*>()),
              .windows = count,
              .stride = stride,
              .starts = span_of(starts)} {}

    py::tuple keep_alive;
    WindowSet set;
};

struct PySampler {
    PySampler(std::vector<PyWindowSet> sets, std::vector<uint64_t> shares, Order order,
              uint64_t seed, size_t length)
        : held(std::move(sets)), sampler(plain_sets(), std::move(shares), order, seed, length) {}

    std::vector<WindowSet> plain_sets() const {
        std::vector<WindowSet> all;
        std::ranges::transform(held, std::back_inserter(all), &PyWindowSet::set);
        return all;
    }

    std::vector<PyWindowSet> held;
    Sampler sampler;
};

std::pair<size_t, uint64_t> locate(const PySampler& self, uint64_t sample) {
    const auto [set, start] = self.sampler.locate(sample);
    return {set, start};
}

py::tuple sample_batch(const PySampler& self, uint64_t first, size_t rows, uint64_t next_first) {
    return make_batch(rows, self.sampler.length(), [&](int64_t* x, int64_t* y) {
        self.sampler.fill(first, rows, next_first, x, y);
    });
}

}  // namespace

void bind_rows(py::module_& module) {
    module.def("map_file", map_file, "path"_a);
    py::class_<PyTokenStream>(module, "TokenStream")
        .def(py::init<const py::iterable&, size_t, bool>(), "extents"_a, "id_size"_a, "signed"_a)
        .def("__len__", [](const PyTokenStream& self) { return self.stream.size(); })
        .def("copy", copy_range, "start"_a, "count"_a)
        .def("gather", gather, "loss_mask"_a, "starts"_a, "length"_a)
        .def("starts_with_loss", starts_with_loss, "starts"_a, "length"_a);
    py::class_<PyWindowSet>(module, "WindowSet")
        .def(
            py::init<const py::object&, const py::object&, uint64_t, uint64_t, const Int64Array&>(),
            "tokens"_a, "loss_mask"_a, "count"_a, "stride"_a, "starts"_a);
    py::enum_<Order>(module, "Order")
        .value("RANDOM", Order::kRandom)
        .value("SHUFFLED", Order::kShuffled)
        .value("SEQUENTIAL", Order::kSequential);
    py::class_<PySampler>(module, "Sampler")
        .def(py::init<std::vector<PyWindowSet>, std::vector<uint64_t>, Order, uint64_t, size_t>(),
             "sets"_a, "shares"_a, "order"_a, "seed"_a, "length"_a)
        .def("locate", locate, "sample"_a)
        .def("batch", sample_batch, "first"_a, "rows"_a, "next_first"_a);
}

}  // namespace tokmill
