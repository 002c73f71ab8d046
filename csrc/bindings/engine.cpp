// Bindings that build an engine and encode batches.
#include "bindings/engine.h"

#include <pybind11/stl.h>

#include "base/cores.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "bpe/affixed.h"
#include "encode/batch.h"
#include "encode/completions.h"
#include "model/unigram.h"
#include "model/wordpiece.h"

namespace tokmill {
namespace {

// Whether the batch is so small that releasing the GIL and counting cores would take most of the
// time.
bool is_tiny(const Texts& texts) {
    size_t length = 0;
    return std::ranges::all_of(texts.items, [&](const Text& text) {
        length += text.length() + 1;
        return length < kKeepGilBelow;
    });
}

py::tuple encode_flat(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                      size_t threads, const py::dtype& dtype, const std::vector<TokenId>& before,
                      const std::vector<TokenId>& after, std::optional<uint32_t> max_ids) {
    FlatIds flat =
        encode_texts(engine, texts, added, {threads, id_size_of(dtype), before, after, max_ids});
    return py::make_tuple(to_array(std::move(flat.ids), dtype), copy_to_array(flat.offsets));
}

py::tuple encode_padded(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                        size_t threads, const std::vector<TokenId>& before,
                        const std::vector<TokenId>& after, std::optional<uint32_t> max_ids,
                        bool pads_left, size_t multiple, int64_t pad_id) {
    if (multiple == 0 || multiple > size_t{1} << 62) throw InputError("`multiple` is out of range");
    const FlatIds flat =
        encode_texts(engine, texts, added, {threads, sizeof(TokenId), before, after, max_ids});
    const size_t rows = texts.items.size();
    size_t longest = 0;
    for (size_t row = 0; row < rows; ++row) longest = std::max(longest, flat.row(row).size());
    const size_t width = (longest + multiple - 1) / multiple * multiple;

    Int64Array ids({rows, width}), mask({rows, width});
    int64_t* next_id = ids.mutable_data();
    int64_t* next_in_mask = mask.mutable_data();
    const auto pad = [&](size_t count) {
        next_id = std::fill_n(next_id, count, pad_id);
        next_in_mask = std::fill_n(next_in_mask, count, 0);
    };
    const auto fill_rows = [&](Interrupt&) {
        for (size_t row = 0; row < rows; ++row) {
            const std::span<const TokenId> tokens = flat.row(row);
            if (pads_left) pad(width - tokens.size());
            next_id = std::ranges::copy(tokens, next_id).out;
            next_in_mask = std::fill_n(next_in_mask, tokens.size(), 1);
            if (!pads_left) pad(width - tokens.size());
        }
    };
    without_gil(fill_rows, rows * width >= 64 * kKeepGilBelow);
    return py::make_tuple(ids, mask);
}

py::list complete(PyEngine& engine, const Completer& completer, const py::bytes& tail,
                  const AddedTokens& added) {
    const Bytes bytes = bytes_of(tail);
    const Completer::Completions found = without_gil(
        [&](Interrupt& interrupt) { return completer.complete(bytes, engine, added, interrupt); });
    py::list lists;
    for (size_t i = 0; i < found.size(); ++i) lists.append(engine.to_list(found[i]));
    return lists;
}

std::vector<int64_t> count(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                           size_t threads) {
    const bool tiny = is_tiny(texts);
    return without_gil(
        [&](Interrupt& interrupt) {
            return count_batch(engine, texts.documents(), added, tiny ? 1 : thread_count(threads),
                               interrupt);
        },
        !tiny);
}

Int64Array stack_rows(const py::list& rows, size_t width) {
    const py::tuple held = rows;
    Int64Array array({held.size(), width});
    Buffer<TokenId> ids;
    for (size_t row = 0; row < held.size(); ++row) {
        ids.clear();
        read_ids(held[row], /*skip_invalid=*/false, ids);
        if (ids.size() != width) throw InputError("the rows differ in length");
        std::ranges::copy(ids.view(), array.mutable_data() + row * width);
    }
    return array;
}

std::optional<TokenId> find_token(const PyEngine& engine, const py::bytes& token) {
    const TokenId id = engine.model().find(bytes_of(token));
    return id == kNoToken ? std::nullopt : std::optional(id);
}

std::unique_ptr<PyEngine> make_bpe(const TokenList& tokens, const TokenList& others,
                                   const MergeRules& rules, const Pipeline& pipeline,
                                   const DecodeRules& decode_rules, const std::string& prefix,
                                   const std::string& suffix) {
    const size_t count = tokens.size() + others.size();
    if (prefix.empty() && suffix.empty())
        return std::make_unique<PyEngine>(count, tokens, others, rules, pipeline, decode_rules);
    return std::make_unique<PyEngine>(
        count, std::make_unique<AffixedBpe>(tokens, others, rules, prefix, suffix), pipeline,
        decode_rules);
}

template <class Kind>
std::unique_ptr<PyEngine> make_engine(const TokenList& tokens, const TokenList& others,
                                      const typename Kind::Options& options,
                                      const Pipeline& pipeline, const DecodeRules& decode_rules) {
    return std::make_unique<PyEngine>(tokens.size() + others.size(),
                                      std::make_unique<Kind>(tokens, others, options), pipeline,
                                      decode_rules);
}

}  // namespace

FlatIds encode_texts(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                     BatchOptions options) {
    const bool tiny = is_tiny(texts);
    options.threads = tiny ? 1 : thread_count(options.threads);
    return without_gil(
        [&](Interrupt& interrupt) {
            return encode_batch(engine, texts.documents(), added, options, interrupt);
        },
        !tiny);
}

py::object encode_piece(PyEngine& engine, Bytes piece) {
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode_piece(piece, interrupt); },
                piece.size() >= kKeepGilBelow);
    return engine.to_list(encoder->ids.view());
}

py::list encode_to_lists(PyEngine& engine, const Texts& texts, const AddedTokens& added,
                         size_t threads, const std::vector<TokenId>& before,
                         const std::vector<TokenId>& after, std::optional<uint32_t> max_ids) {
    const FlatIds flat =
        encode_texts(engine, texts, added, {threads, sizeof(TokenId), before, after, max_ids});
    py::list lists;
    for (size_t i = 0; i < texts.items.size(); ++i) {
        lists.append(engine.to_list(flat.row(i)));
        raise_pending_signal();
    }
    return lists;
}

// A result's memory may be a mapping of its own, and a process can hold only some 65,000. Small
// results are therefore copied, and so is every result while many others are alive.
py::array to_array(ResultMemory ids, const py::dtype& dtype) {
    constexpr size_t kCopyBelow = 1 << 15, kMostKept = 1024;
    static std::atomic<size_t> kept = 0;
    const void* data = ids.as<void>();
    const size_t count = ids.size() / static_cast<size_t>(dtype.itemsize());
    if (count < kCopyBelow || kept >= kMostKept) {
        return {dtype, {static_cast<py::ssize_t>(count)}, data};
    }
    ++kept;
    const auto forget = [](const ResultMemory* memory) {
        --kept;
        delete memory;
    };
    return array_owning(std::shared_ptr<ResultMemory>(new ResultMemory(std::move(ids)), forget),
                        data, count, dtype);
}

size_t id_size_of(const py::dtype& dtype) {
    const auto size = static_cast<size_t>(dtype.itemsize());
    if (size == 2 || size == 4 || size == 8) return size;
    throw InputError("`dtype` must be an integer type of 2, 4 or 8 bytes");
}

void bind_engine(py::module_& module) {
    module.def("stack_rows", stack_rows, "rows"_a, "width"_a);
    py::class_<Completer>(module, "Completer")
        .def(py::init<const TokenList&, bool>(), "tokens"_a, "whole_pieces"_a);
    py::class_<PyEngine> engine_class(module, "Engine");
    bind_decoding(engine_class);
    bind_spans(module, engine_class);
    bind_short_calls(module, engine_class);
    engine_class
        .def_static("of_bpe", make_bpe, "tokens"_a, "others"_a, "rules"_a, "pipeline"_a,
                    "decode_rules"_a, "prefix"_a, "suffix"_a)
        .def_static("of_wordpiece", make_engine<WordPiece>, "tokens"_a, "others"_a, "options"_a,
                    "pipeline"_a, "decode_rules"_a)
        .def_static("of_unigram", make_engine<Unigram>, "tokens"_a, "others"_a, "options"_a,
                    "pipeline"_a, "decode_rules"_a)
        .def(
            "isolates",
            [](const PyEngine& engine, uint8_t byte) { return engine.bpe().isolates(byte); },
            "byte"_a)
        .def("merges_in_two_steps",
             [](const PyEngine& engine) { return engine.merges_in_two_steps(); })
        .def("pipeline", [](const PyEngine& engine) { return engine.pipeline(); })
        .def("encode_lists", encode_to_lists, "texts"_a, "added"_a, "threads"_a = 0,
             "before_each"_a = py::tuple(), "after_each"_a = py::tuple(), "max_ids"_a = py::none())
        .def("encode_flat", encode_flat, "texts"_a, "added"_a, "threads"_a, "dtype"_a,
             "before_each"_a, "after_each"_a, "max_ids"_a = py::none())
        .def("encode_padded", encode_padded, "texts"_a, "added"_a, "threads"_a, "before_each"_a,
             "after_each"_a, "max_ids"_a, "pads_left"_a, "multiple"_a, "pad_id"_a)
        .def(
            "encode_piece",
            [](PyEngine& engine, const py::bytes& piece) {
                return encode_piece(engine, bytes_of(piece));
            },
            "piece"_a)
        .def("complete", complete, "completer"_a, "tail"_a, "added"_a)
        .def("count", count, "texts"_a, "added"_a, "threads"_a = 0)
        .def("find_token", find_token, "token"_a)
        .def("merges", [](const PyEngine& engine) { return MergeList{engine.bpe().merges()}; });
}

}  // namespace tokmill
