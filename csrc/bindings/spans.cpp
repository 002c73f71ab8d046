// Where tokens and chunks lie in a text.
#include <pybind11/stl.h>

#include "base/cores.h"
#include "base/errors.h"
#include "bindings/arrays.h"
#include "bindings/engine.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "encode/batch.h"
#include "encode/chunker.h"
#include "encode/masked.h"

namespace tokmill {
namespace {

// One text's ids and spans. Python keeps the engine alive for it.
struct Spans {
    py::list list(const std::optional<Trimming>& trimming) const {
        py::list pairs;
        for (size_t i = 0; i < tokens.size(); ++i) {
            const Range range = trimming
                                    ? trimming->trim(tokens[i], ids[i], i == 0, engine->decoder())
                                    : Range{tokens[i].begin, tokens[i].end};
            pairs.append(py::make_tuple(range.begin, range.end));
        }
        return pairs;
    }

    std::vector<uint32_t> column(uint32_t TokenSpan::* field) const {
        std::vector<uint32_t> values(tokens.size());
        std::ranges::transform(tokens.view(), values.begin(), field);
        return values;
    }

    PyEngine* engine;
    Buffer<TokenId> ids = {};
    Buffer<TokenSpan> tokens = {};
};

Spans find_spans(PyEngine& engine, const py::object& str, const AddedTokens& added) {
    const Text text = text_of_str(str.ptr());
    const Engine::Lease encoder(engine);
    Spans spans{&engine};
    without_gil(
        [&](Interrupt& interrupt) { encoder->encode(text, added, interrupt, spans.tokens); },
        text.length() >= kKeepGilBelow);
    spans.ids.append(encoder->ids.view());
    return spans;
}

py::tuple encode_flat_spans(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                            size_t threads, const py::dtype& dtype,
                            const std::vector<TokenId>& before, const std::vector<TokenId>& after,
                            const std::optional<Trimming>& trimming) {
    const BatchOptions options{thread_count(threads), id_size_of(dtype), before, after};
    FlatSpans result = without_gil([&](Interrupt& interrupt) {
        return encode_batch_with_spans(engine, texts.documents(), added, options, trimming,
                                       interrupt);
    });
    const py::dtype int32 = py::dtype::of<int32_t>();
    return py::make_tuple(
        to_array(std::move(result.flat.ids), dtype), copy_to_array(result.flat.offsets),
        to_array(std::move(result.spans), int32), to_array(std::move(result.words), int32));
}

py::list chunk(const PyEngine& engine, const py::object& str, const AddedTokens& added,
               size_t max_tokens, size_t overlap, size_t max_chunks, Boundary boundary) {
    const Text text = text_of_str(str.ptr());
    const ChunkOptions options{max_tokens, overlap, max_chunks, boundary};
    const std::vector<Range> ranges = without_gil(
        [&](Interrupt& interrupt) { return chunk_text(engine, text, added, options, interrupt); },
        text.length() >= kKeepGilBelow);
    py::list pairs;
    for (const auto [begin, end] : ranges) pairs.append(py::make_tuple(begin, end));
    return pairs;
}

size_t find_last_chunk(const PyEngine& engine, const py::object& str, const AddedTokens& added,
                       size_t max_tokens) {
    const Text text = text_of_str(str.ptr());
    return without_gil(
        [&](Interrupt& interrupt) {
            return start_of_last_chunk(engine, text, added, max_tokens, interrupt);
        },
        text.length() >= kKeepGilBelow);
}

using Ranges = std::vector<std::pair<size_t, size_t>>;

py::tuple encode_with_masks(const PyEngine& engine, const Texts& texts,
                            std::vector<Ranges> loss_ranges,
                            std::vector<std::vector<size_t>> exempt, AddedTokens added,
                            size_t threads, bool only_verbatim) {
    added.only_verbatim = only_verbatim;
    if (loss_ranges.size() != texts.items.size() || exempt.size() != texts.items.size())
        throw InputError("each text needs its ranges and its exempt places");
    std::vector<TextWithRanges> inputs;
    inputs.reserve(texts.items.size());
    for (size_t i = 0; i < texts.items.size(); ++i)
        inputs.push_back({texts.items[i], std::move(loss_ranges[i]), std::move(exempt[i])});
    const MaskedIds all = without_gil([&](Interrupt& interrupt) {
        return encode_masked(engine, inputs, added, thread_count(threads), interrupt);
    });
    const auto count = static_cast<py::ssize_t>(all.ids.size());
    return py::make_tuple(py::array_t<TokenId>(count, all.ids.data()), copy_to_array(all.lengths),
                          py::array_t<uint8_t>(count, all.mask.data()));
}

}  // namespace

void bind_spans(py::module_& module, py::class_<PyEngine>& engine_class) {
    py::enum_<Boundary>(module, "Boundary")
        .value("NONE", Boundary::kNone)
        .value("WORD", Boundary::kWord)
        .value("SENTENCE", Boundary::kSentence)
        .value("PARAGRAPH", Boundary::kParagraph);
    py::class_<Trimming>(module, "Trimming")
        .def(py::init<bool, bool, bool>(), "spares_first_space"_a, "is_byte_level"_a,
             "has_space_symbol"_a);
    py::class_<Spans>(module, "Spans")
        .def("ids", [](const Spans& spans) { return spans.engine->to_list(spans.ids.view()); })
        .def("starts", [](const Spans& spans) { return spans.column(&TokenSpan::begin); })
        .def("words", [](const Spans& spans) { return spans.column(&TokenSpan::word); })
        .def("list", &Spans::list, "trimming"_a);
    engine_class.def("find_spans", find_spans, "text"_a, "added"_a, py::keep_alive<0, 1>())
        .def("encode_flat_spans", encode_flat_spans, "texts"_a, "added"_a, "threads"_a, "dtype"_a,
             "before_each"_a, "after_each"_a, "trimming"_a)
        .def("encode_with_masks", encode_with_masks, "texts"_a, "learned"_a, "exempt"_a, "added"_a,
             "threads"_a, "only_verbatim"_a = false)
        .def("chunk", chunk, "text"_a, "added"_a, "max_tokens"_a, "overlap"_a, "max_chunks"_a,
             "boundary"_a)
        .def("start_of_last_chunk", find_last_chunk, "text"_a, "added"_a, "max_tokens"_a);
}

}  // namespace tokmill
