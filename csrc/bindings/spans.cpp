// Where tokens and chunks lie in a text.
#include <pybind11/stl.h>

#include "base/cores.h"
#include "base/errors.h"
#include "bindings/arrays.h"
#include "bindings/engine.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "encode/chunker.h"
#include "encode/masked.h"

namespace tokmill {
namespace {

// Returns the ids as a list.
py::object encode_with_spans(PyEngine& engine, const py::object& str, const AddedTokens& added,
                             std::vector<TokenSpan>& spans) {
    const Text text = text_of_str(str.ptr());
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode(text, added, interrupt, spans); },
                text.length() >= kKeepGilBelow);
    return engine.to_list(encoder->ids.view());
}

py::tuple encode_with_offsets(PyEngine& engine, const py::object& str, const AddedTokens& added) {
    std::vector<TokenSpan> spans;
    const py::object ids = encode_with_spans(engine, str, added, spans);
    std::vector<size_t> starts(spans.size());
    std::ranges::transform(spans, starts.begin(), &TokenSpan::begin);
    return py::make_tuple(ids, starts);
}

// As the ByteLevel post-processor of tokenizers has it. It may spare one space at a text's start.
std::pair<size_t, size_t> trimmed(const TokenSpan& span, bool spares_a_space) {
    const size_t leading = spares_a_space && span.leading_spaces == 1 ? 0 : span.leading_spaces;
    const size_t begin = std::min(span.begin + leading, span.end);
    const size_t trailing = span.trailing_spaces <= span.end ? span.trailing_spaces : 0;
    return {begin, std::max(span.end - trailing, begin)};
}

struct Spans {
    // Those of the tokens from `first` up to `last`, taken as a text of their own.
    py::list list(size_t first, size_t last, bool trims, bool spares_first_space) const {
        py::list pairs;
        for (size_t i = first; i < std::min(last, tokens.size()); ++i) {
            const TokenSpan& span = tokens[i];
            const bool spares = spares_first_space && (i == first || span.begin == 0);
            const auto [begin, end] =
                trims ? trimmed(span, spares) : std::pair(span.begin, span.end);
            pairs.append(py::make_tuple(begin, end));
        }
        return pairs;
    }

    std::vector<TokenSpan> tokens;
};

py::tuple encode_and_keep_spans(PyEngine& engine, const py::object& str, const AddedTokens& added) {
    Spans spans;
    const py::object ids = encode_with_spans(engine, str, added, spans.tokens);
    return py::make_tuple(ids, std::move(spans));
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

py::tuple encode_with_masks(const PyEngine& engine, const Texts& texts, std::vector<Ranges> learned,
                            std::vector<std::vector<size_t>> exempt, const AddedTokens& added,
                            size_t threads) {
    if (learned.size() != texts.items.size() || exempt.size() != texts.items.size())
        throw InputError("each text needs its ranges and its exempt places");
    std::vector<MarkedText> marked;
    marked.reserve(texts.items.size());
    for (size_t i = 0; i < texts.items.size(); ++i)
        marked.push_back({texts.items[i], std::move(learned[i]), std::move(exempt[i])});
    const MaskedIds all = without_gil([&](Interrupt& interrupt) {
        return encode_masked(engine, marked, added, thread_count(threads), interrupt);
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
    py::class_<Spans>(module, "Spans")
        .def("list", &Spans::list, "first"_a, "last"_a, "trims"_a, "spares_first_space"_a);
    engine_class.def("encode_with_offsets", encode_with_offsets, "text"_a, "added"_a)
        .def("encode_with_spans", encode_and_keep_spans, "text"_a, "added"_a)
        .def("encode_with_masks", encode_with_masks, "texts"_a, "learned"_a, "exempt"_a, "added"_a,
             "threads"_a)
        .def("chunk", chunk, "text"_a, "added"_a, "max_tokens"_a, "overlap"_a, "max_chunks"_a,
             "boundary"_a)
        .def("start_of_last_chunk", find_last_chunk, "text"_a, "added"_a, "max_tokens"_a);
}

}  // namespace tokmill
