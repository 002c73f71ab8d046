// Mapped files, token streams, rows and the sampler.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <deque>
#include <limits>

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

// Makes the arrays that a writer needs, and has `fill` write them.
template <class Fill>
py::tuple make_batch(size_t rows, const RowWriter& writer, Fill fill) {
    Int64Array inputs({rows, writer.length}), targets({rows, writer.length});
    Batch batch{inputs.mutable_data(), targets.mutable_data(), nullptr};
    if (writer.form == Form::kShifted) {
        without_gil([&](Interrupt&) { fill(batch); });
        return py::make_tuple(inputs, targets);
    }
    Int64Array layout({rows, writer.length});
    batch.layout = layout.mutable_data();
    without_gil([&](Interrupt&) { fill(batch); });
    return py::make_tuple(inputs, targets, layout);
}

const TokenStream* stream_of(const PyTokenStream* held) {
    return held == nullptr ? nullptr : &held->stream;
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

// Rows, and what keeps their tokens and their places alive.
struct PyRows {
    PyRows(const py::object& tokens, const py::object& loss_mask, const py::object& places)
        : keep_alive(py::make_tuple(tokens, loss_mask, places)),
          rows{.tokens = &tokens.cast<const PyTokenStream&>().stream,
               .loss_mask = stream_of(loss_mask.cast<const PyTokenStream*>())} {}

    py::tuple keep_alive;
    Rows rows;
};

PyRows window_rows(const py::object& tokens, const py::object& loss_mask, uint64_t size,
                   uint64_t stride, const Int64Array& starts) {
    PyRows held(tokens, loss_mask, starts);
    held.rows.windows = {.size = size, .stride = stride, .starts = span_of(starts)};
    return held;
}

PyRows packed_rows(const py::object& tokens, const py::object& loss_mask,
                   const py::object& packing) {
    PyRows held(tokens, loss_mask, packing);
    held.rows.packing = &packing.cast<const Packing&>();
    return held;
}

py::tuple read_rows(const PyRows& self, const std::vector<uint64_t>& rows,
                    const RowWriter& writer) {
    return make_batch(rows.size(), writer, [&](const Batch& batch) {
        for (size_t i = 0; i < rows.size(); ++i) writer.fill(self.rows, rows[i], batch, i);
    });
}

std::vector<std::pair<uint64_t, uint64_t>> segments_of(const PyRows& self, uint64_t row) {
    std::vector<std::pair<uint64_t, uint64_t>> segments;
    self.rows.for_each_segment(
        row, [&](Segment each) { segments.emplace_back(each.start, each.length); });
    return segments;
}

// Returns where the documents of packed rows start and the last one ends, and the longest's length.
py::tuple packed_edges(const Int64Array& position_ids) {
    const auto size = static_cast<int64_t>(position_ids.size());
    if (size > std::numeric_limits<int32_t>::max())
        throw InputError("a packed batch can have at most 2^31 - 1 tokens");
    // A document's last position gives its length.
    const int64_t* const positions = position_ids.data();
    std::vector<int32_t> edges{static_cast<int32_t>(size)};
    int64_t longest = 0;
    for (int64_t end = size; end > 0;) {
        const int64_t last = positions[end - 1];
        if (last < 0 || last >= end || positions[end - 1 - last] != 0)
            throw InputError("`position_ids` must count from 0 in each document");
        longest = std::max(longest, last + 1);
        end -= last + 1;
        edges.push_back(static_cast<int32_t>(end));
    }
    py::array_t<int32_t> in_order(static_cast<py::ssize_t>(edges.size()));
    std::ranges::reverse_copy(edges, in_order.mutable_data());
    return py::make_tuple(in_order, py::array_t<int64_t>(std::vector<py::ssize_t>{}, &longest));
}

Packing pack_documents(const std::vector<std::pair<uint64_t, Int64Array>>& shards,
                       const PyTokenStream* loss_mask, uint32_t length, TooLong too_long,
                       bool shares_rows, std::vector<size_t> appended_at) {
    std::vector<ShardIndex> indexes;
    indexes.reserve(shards.size());
    for (const auto& [tokens, ends] : shards) indexes.push_back({tokens, span_of(ends)});
    std::ranges::sort(appended_at);
    const PackingOptions options{length, too_long, shares_rows, std::move(appended_at)};
    return without_gil([&](Interrupt& interrupt) {
        return Packing(indexes, stream_of(loss_mask), options, interrupt);
    });
}

struct PySampler {
    PySampler(std::vector<PyRows> stores, RowPicker picker, const RowWriter& writer)
        : held(std::move(stores)), sampler(plain_stores(), std::move(picker), writer) {}

    std::vector<Rows> plain_stores() const {
        std::vector<Rows> all;
        std::ranges::transform(held, std::back_inserter(all), &PyRows::rows);
        return all;
    }

    std::vector<PyRows> held;
    Sampler sampler;
};

py::tuple sample_batch(const PySampler& self, uint64_t first, size_t rows, uint64_t next_first) {
    return make_batch(rows, self.sampler.writer(), [&](const Batch& batch) {
        self.sampler.fill(first, rows, next_first, batch);
    });
}

void bind_packing(py::module_& module) {
    module.attr("MAX_PACKED_LENGTH") = kMaxPackedLength;
    py::enum_<TooLong>(module, "TooLong")
        .value("TRUNCATE", TooLong::kTruncate)
        .value("SPLIT", TooLong::kSplit)
        .value("OVERLAP", TooLong::kOverlap)
        .value("SKIP", TooLong::kSkip);
    py::class_<PackingCounts>(module, "PackingCounts")
        .def_readonly("truncated", &PackingCounts::truncated)
        .def_readonly("split", &PackingCounts::split)
        .def_readonly("skipped", &PackingCounts::skipped)
        .def_readonly("too_long", &PackingCounts::too_long)
        .def_readonly("longest", &PackingCounts::longest)
        .def_readonly("tokens", &PackingCounts::tokens);
    py::class_<Packing>(module, "Packing")
        .def(py::init(&pack_documents), "shards"_a, "loss_mask"_a, "length"_a, "too_long"_a,
             "shares_rows"_a, "appended_at"_a = py::tuple())
        .def_static(
            "of_one_row", [](std::vector<uint32_t> lengths) { return Packing(std::move(lengths)); },
            "lengths"_a)
        .def("__len__", &Packing::rows)
        .def("counts", &Packing::counts);
}

void bind_order(py::module_& module) {
    py::enum_<Order>(module, "Order")
        .value("RANDOM", Order::kRandom)
        .value("SHUFFLED", Order::kShuffled)
        .value("SEQUENTIAL", Order::kSequential);
    py::class_<StoreRows>(module, "StoreRows")
        .def(py::init<uint64_t, uint64_t, uint64_t, std::vector<uint64_t>>(), "rows"_a, "stream"_a,
             "taken"_a, "earlier_sizes"_a = py::tuple());
    py::class_<TreeNode>(module, "TreeNode")
        .def(py::init<uint64_t, size_t, size_t, uint64_t>(), "share"_a, "left"_a, "right"_a,
             "head_start"_a = 0);
    using Stage = WeightSchedule::Stage;
    using Weights = std::vector<uint64_t>;
    module.attr("ONE_SAMPLE") = WeightSchedule::kOneSample;
    module.attr("MAX_SCHEDULED_STEP") = WeightSchedule::kMaxStep;
    py::class_<Stage>(module, "WeightStage")
        .def(py::init<uint64_t, Weights, Weights>(), "step"_a, "first"_a, "last"_a);
    py::class_<WeightSchedule, std::shared_ptr<WeightSchedule>>(module, "WeightSchedule")
        .def(py::init<std::vector<Stage>, uint64_t, uint64_t, std::vector<int64_t>>(), "stages"_a,
             "start_step"_a, "batch"_a, "owed"_a)
        .def(
            "tally_after",
            [](const WeightSchedule& schedule, uint64_t steps) {
                auto tally = without_gil([&](Interrupt& interrupt) {
                    constexpr uint64_t kStepsAtOnce = 1 << 20;
                    for (uint64_t some = kStepsAtOnce; some < steps; some += kStepsAtOnce) {
                        schedule.tally_after(some);
                        interrupt.check();
                    }
                    return schedule.tally_after(steps);
                });
                return std::pair(tally.taken, tally.owed);
            },
            "steps"_a);
    py::class_<RowPicker>(module, "RowPicker")
        .def(py::init<std::vector<StoreRows>, std::vector<TreeNode>, Order, uint64_t, uint64_t,
                      uint64_t, std::shared_ptr<WeightSchedule>>(),
             "stores"_a, "nodes"_a, "order"_a, "seed"_a, "batch_size"_a, "first_step"_a = 0,
             "weights"_a = py::none())
        .def(
            "pick",
            [](const RowPicker& picker, uint64_t sample) {
                const auto [store, row] = picker.pick(sample);
                return std::pair(store, row);
            },
            "sample"_a);
}

}  // namespace

void bind_rows(py::module_& module) {
    module.def("packed_edges", packed_edges, "position_ids"_a);
    module.def("map_file", map_file, "path"_a);
    py::class_<PyTokenStream>(module, "TokenStream")
        .def(py::init<const py::iterable&, size_t, bool>(), "extents"_a, "id_size"_a, "signed"_a)
        .def("__len__", [](const PyTokenStream& self) { return self.stream.size(); })
        .def("copy", copy_range, "start"_a, "count"_a)
        .def("starts_with_loss", starts_with_loss, "starts"_a, "length"_a);
    bind_packing(module);
    bind_order(module);
    py::enum_<Form>(module, "Form")
        .value("SHIFTED", Form::kShifted)
        .value("PACKED", Form::kPacked)
        .value("PADDED", Form::kPadded);
    py::class_<RowWriter>(module, "RowWriter")
        .def(py::init<Form, size_t, int64_t>(), "form"_a, "length"_a, "pad_id"_a = 0);
    py::class_<PyRows>(module, "Rows")
        .def_static("of_windows", window_rows, "tokens"_a, "loss_mask"_a, "size"_a, "stride"_a,
                    "starts"_a)
        .def_static("of_packing", packed_rows, "tokens"_a, "loss_mask"_a, "packing"_a)
        .def("segments", segments_of, "row"_a)
        .def("read", read_rows, "rows"_a, "writer"_a);
    py::class_<PySampler>(module, "Sampler")
        .def(py::init<std::vector<PyRows>, RowPicker, const RowWriter&>(), "stores"_a, "picker"_a,
             "writer"_a)
        .def("batch", sample_batch, "first"_a, "rows"_a, "next_first"_a);
}

}  // namespace tokmill
