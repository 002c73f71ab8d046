// Encoding.
#include "bindings/engine.h"

#include <pybind11/stl.h>

#include "base/cores.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "bpe/affixed.h"
#include "encode/batch.h"
#include "model/unigram.h"
#include "model/wordpiece.h"

namespace tokmill {
namespace {

constexpr size_t kOneThreadBelow = 256 << 10;  // characters

py::object encode_to_list(PyEngine& engine, const Text& text, const AddedTokens& added) {
    if (text.length() >= kOneThreadBelow) {
        const FlatIds flat = without_gil([&](Interrupt& interrupt) {
            return encode_batch(engine, {{&text, 1}}, added, {.threads = thread_count(0)},
                                interrupt);
        });
        return engine.to_list({flat.ids.as<TokenId>(), static_cast<size_t>(flat.offsets[1])});
    }
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode({text}, added, interrupt); },
                text.length() >= kKeepGilBelow);
    return engine.to_list(encoder->ids.view());
}

py::object count_one(PyEngine& engine, const Text& text, const AddedTokens& added) {
    if (text.length() >= kOneThreadBelow) {
        return py::int_(without_gil([&](Interrupt& interrupt) {
            return count_batch(engine, {{&text, 1}}, added, thread_count(0), interrupt)[0];
        }));
    }
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode({text}, added, interrupt); },
                text.length() >= kKeepGilBelow);
    return py::int_(encoder->ids.size());
}

// A plain C function of one str, since pybind11's dispatch would be a fifth of a short line's cost.
template <py::object (*kCall)(PyEngine&, const Text&, const AddedTokens&)>
py::object make_function(const py::object& engine, const py::object& added) {
    struct Bound {
        py::tuple keep_alive;
        PyEngine& engine;
        const AddedTokens& added;
    };
    static PyMethodDef method{
        "encode",
        [](PyObject* self, PyObject* text) -> PyObject* {
            try {
                const auto& bound = *static_cast<Bound*>(PyCapsule_GetPointer(self, nullptr));
                return kCall(bound.engine, text_of_str(text), bound.added).release().ptr();
            } catch (const std::exception&) {
                set_python_error();
                return nullptr;
            }
        },
        METH_O, nullptr};
    const py::capsule bound(new Bound{py::make_tuple(engine, added), engine.cast<PyEngine&>(),
                                      added.cast<const AddedTokens&>()},
                            [](void* pointer) { delete static_cast<Bound*>(pointer); });
    return owned(PyCFunction_New(&method, bound.ptr()));
}

py::list encode_to_lists(PyEngine& engine, const Texts& texts, const AddedTokens& added,
                         size_t threads, const std::vector<TokenId>& before,
                         const std::vector<TokenId>& after, std::optional<uint32_t> max_ids) {
    const BatchOptions options{thread_count(threads), sizeof(TokenId), before, after, max_ids};
    const FlatIds flat = without_gil([&](Interrupt& interrupt) {
        return encode_batch(engine, texts.documents(), added, options, interrupt);
    });
    const TokenId* ids = flat.ids.as<TokenId>();
    py::list lists;
    for (size_t i = 0; i < texts.items.size(); ++i) {
        lists.append(engine.to_list({ids + flat.offsets[i], ids + flat.offsets[i + 1]}));
        raise_pending_signal();
    }
    return lists;
}

py::tuple encode_flat(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                      size_t threads, const py::dtype& dtype, const std::vector<TokenId>& before,
                      const std::vector<TokenId>& after, std::optional<uint32_t> max_ids) {
    const BatchOptions options{thread_count(threads), id_size_of(dtype), before, after, max_ids};
    FlatIds flat = without_gil([&](Interrupt& interrupt) {
        return encode_batch(engine, texts.documents(), added, options, interrupt);
    });
    return py::make_tuple(to_array(std::move(flat.ids), dtype), copy_to_array(flat.offsets));
}

py::object encode_piece(PyEngine& engine, const py::bytes& piece) {
    const Bytes bytes = bytes_of(piece);
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode_piece(bytes, interrupt); },
                bytes.size() >= kKeepGilBelow);
    return engine.to_list(encoder->ids.view());
}

std::vector<int64_t> count(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                           size_t threads) {
    const bool tiny = texts.items.size() == 1 && texts.items[0].length() < kKeepGilBelow;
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

py::object encode(PyEngine& engine, py::handle text, const AddedTokens& added) {
    return encode_to_list(engine, text_of_str(text.ptr()), added);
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

// A result's memory may be a mapping of its own, and a process can hold only some 65,000. So a
// small one is copied, and so is every one while many others are kept.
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
    module.def("lists_of_one_number", lists_of_one_number, "number"_a, "lengths"_a);
    module.def("stack_rows", stack_rows, "rows"_a, "width"_a);
    py::class_<PyEngine> engine_class(module, "Engine");
    bind_decoding(engine_class);
    bind_spans(module, engine_class);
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
        .def("encode", encode, "text"_a, "added"_a)
        .def("encode_function", make_function<encode_to_list>, "added"_a)
        .def("count_function", make_function<count_one>, "added"_a)
        .def("encode_lists", encode_to_lists, "texts"_a, "added"_a, "threads"_a = 0,
             "before_each"_a = py::tuple(), "after_each"_a = py::tuple(), "max_ids"_a = py::none())
        .def("encode_flat", encode_flat, "texts"_a, "added"_a, "threads"_a, "dtype"_a,
             "before_each"_a, "after_each"_a, "max_ids"_a = py::none())
        .def("encode_piece", encode_piece, "piece"_a)
        .def("count", count, "texts"_a, "added"_a, "threads"_a = 0)
        .def("find_token", find_token, "token"_a)
        .def("merges", [](const PyEngine& engine) { return MergeList{engine.bpe().merges()}; });
}

}  // namespace tokmill
