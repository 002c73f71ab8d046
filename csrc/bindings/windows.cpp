// Mapped files, token streams and the sampler.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <deque>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "windows/sampler.h"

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
    const WindowSource source{
        .tokens = &tokens.stream, .loss_mask = stream_of(loss_mask), .starts = {}};
    return make_batch(starts.size(), length, [&](int64_t* x, int64_t* y) {
        for (size_t row = 0; row < starts.size(); ++row)
            source.read(starts[row], length, x + row * length, y + row * length);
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

// (tokens, loss mask, number of windows, stride, starts)
using SourceTuple =
    std::tuple<const PyTokenStream*, const PyTokenStream*, uint64_t, uint64_t, Int64Array>;

struct PySampler {
    PySampler(py::tuple source_tuples, std::vector<uint64_t> shares, const std::string& order,
              uint64_t seed, size_t length)
        : keep_alive(std::move(source_tuples)),
          tuples(keep_alive.cast<std::vector<SourceTuple>>()),
          sampler(sources(), std::move(shares),
                  order == "random"     ? Order::kRandom
                  : order == "shuffled" ? Order::kShuffled
                                        : Order::kSequential,
                  seed, length) {}

    std::vector<WindowSource> sources() const {
        std::vector<WindowSource> all;
        for (const auto& [tokens, loss_mask, windows, stride, starts] : tuples) {
            if (tokens == nullptr) throw InputError("a source needs tokens");
            all.push_back(
                {&tokens->stream, stream_of(loss_mask), windows, stride, span_of(starts)});
        }
        return all;
    }

    py::tuple keep_alive;
    std::vector<SourceTuple> tuples;
    Sampler sampler;
};

}  // namespace

void bind_windows(py::module_& module) {
    module.def("map_file", map_file);
    py::class_<PyTokenStream>(module, "TokenStream")
        .def(py::init<const py::iterable&, size_t, bool>())
        .def("__len__", [](const PyTokenStream& self) { return self.stream.size(); })
        .def("copy", copy_range)
        .def("gather", gather)
        .def("starts_with_loss", starts_with_loss);
    py::class_<PySampler>(module, "Sampler")
        .def(py::init<py::tuple, std::vector<uint64_t>, const std::string&, uint64_t, size_t>())
        .def("locate",
             [](const PySampler& self, uint64_t sample) {
                 const auto [source, start] = self.sampler.locate(sample);
                 return std::pair(source, start);
             })
        .def("batch", [](const PySampler& self, uint64_t first, size_t rows, uint64_t next_first) {
            return make_batch(rows, self.sampler.length(), [&](int64_t* x, int64_t* y) {
                self.sampler.fill(first, rows, next_first, x, y);
            });
        });
}

}  // namespace tokmill
