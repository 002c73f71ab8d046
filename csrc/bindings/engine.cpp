// Vocabularies, encoding and decoding.
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/id_lists.h"
#include "bindings/texts.h"
#include "encode/batch.h"
#include "encode/chunker.h"
#include "vocab/rank_file.h"

namespace tokmill {
namespace {

constexpr size_t kKeepGilBelow = 2048;         // characters, or tokens
constexpr size_t kOneThreadBelow = 256 << 10;  // characters

TokenList tokens_of_dict(const py::dict& ranks) {
    TokenList tokens;
    // A snapshot, since a rank's __index__ could change the dict.
    for (const py::handle item : owned(PyDict_Items(ranks.ptr()))) {
        const Bytes token = bytes_of(PyTuple_GET_ITEM(item.ptr(), 0));
        const unsigned long long rank =
            PyLong_AsUnsignedLongLong(owned(PyNumber_Index(PyTuple_GET_ITEM(item.ptr(), 1))).ptr());
        if (PyErr_Occurred() != nullptr) throw py::error_already_set();
        if (rank > kNoToken) throw std::overflow_error("a token id must fit 32 bits");
        tokens.add(token, static_cast<TokenId>(rank));
    }
    return tokens;
}

py::dict tokens_to_dict(const TokenList& tokens) {
    py::dict ranks;
    for (size_t i = 0; i < tokens.size(); ++i) ranks[to_python(tokens.bytes(i))] = tokens.id(i);
    return ranks;
}

using MergeList = std::vector<std::tuple<TokenId, TokenId, TokenId>>;

struct PyEngine : Engine {
    PyEngine(const TokenList& tokens, const TokenList& specials, const MergeRules& rules,
             const Pattern& pattern)
        : Engine(tokens, specials, rules, pattern),
          to_list(tokens.size() + specials.size() + 256) {}

    ListMaker to_list;
};

std::unique_ptr<PyEngine> make_engine(const TokenList& tokens, const TokenList& specials,
                                      const std::optional<MergeList>& merges, bool whole_pieces,
                                      const Pattern& pattern) {
    MergeRules rules{.list = {}, .whole_pieces = whole_pieces};
    if (merges) {
        std::vector<Merge>& list = rules.list.emplace();
        for (const auto& [left, right, merged] : *merges) list.push_back({left, right, merged});
    }
    return std::make_unique<PyEngine>(tokens, specials, rules, pattern);
}

py::object encode_to_list(PyEngine& engine, const Text& text, const SpecialRules& specials) {
    if (text.length() >= kOneThreadBelow) {
        const FlatIds flat = without_gil([&](Interrupt& interrupt) {
            return encode_batch(engine, {&text, 1}, specials, {.threads = thread_count(0)},
                                interrupt);
        });
        return engine.to_list({flat.ids.as<TokenId>(), static_cast<size_t>(flat.offsets[1])});
    }
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode(text, specials, interrupt); },
                text.length() >= kKeepGilBelow);
    return engine.to_list(encoder->ids.view());
}

// A plain C function of one str, since pybind11's dispatch would be a fifth of a short line's cost.
py::object make_encode_function(const py::object& engine, const py::object& specials) {
    struct Bound {
        py::tuple keep_alive;
        PyEngine& engine;
        const SpecialRules& specials;
    };
    static PyMethodDef method{
        "encode",
        [](PyObject* self, PyObject* text) -> PyObject* {
            try {
                const auto& bound = *static_cast<Bound*>(PyCapsule_GetPointer(self, nullptr));
                return encode_to_list(bound.engine, text_of_str(text), bound.specials)
                    .release()
                    .ptr();
            } catch (const std::exception&) {
                set_python_error();
                return nullptr;
            }
        },
        METH_O, nullptr};
    const py::capsule bound(new Bound{py::make_tuple(engine, specials), engine.cast<PyEngine&>(),
                                      specials.cast<const SpecialRules&>()},
                            [](void* pointer) { delete static_cast<Bound*>(pointer); });
    return owned(PyCFunction_New(&method, bound.ptr()));
}

py::list encode_to_lists(PyEngine& engine, const Texts& texts, const SpecialRules& specials,
                         size_t threads) {
    const FlatIds flat = without_gil([&](Interrupt& interrupt) {
        return encode_batch(engine, texts.items, specials, {.threads = thread_count(threads)},
                            interrupt);
    });
    const TokenId* ids = flat.ids.as<TokenId>();
    py::list lists;
    for (size_t i = 0; i < texts.items.size(); ++i) {
        lists.append(engine.to_list({ids + flat.offsets[i], ids + flat.offsets[i + 1]}));
        raise_pending_signal();
    }
    return lists;
}

py::tuple encode_flat(const PyEngine& engine, const Texts& texts, const SpecialRules& specials,
                      size_t threads, const py::dtype& dtype, std::optional<TokenId> before,
                      std::optional<TokenId> after) {
    const BatchOptions options{thread_count(threads), static_cast<size_t>(dtype.itemsize()),
                               before.value_or(kNoToken), after.value_or(kNoToken)};
    if (options.id_size != 2 && options.id_size != 4 && options.id_size != 8) {
        throw InputError("dtype must be an integer type of 2, 4 or 8 bytes");
    }
    FlatIds flat = without_gil([&](Interrupt& interrupt) {
        return encode_batch(engine, texts.items, specials, options, interrupt);
    });
    const void* data = flat.ids.as<void>();
    const auto count = static_cast<size_t>(flat.offsets.back());
    // Small results are copied: a process can hold only some 65,000 mappings.
    constexpr size_t kCopyBelow = 1 << 15;
    const py::array ids = count < kCopyBelow
                              ? py::array(dtype, {static_cast<py::ssize_t>(count)}, data)
                              : array_owning(std::move(flat.ids), data, count, dtype);
    return py::make_tuple(ids, copy_to_array(flat.offsets));
}

py::tuple encode_with_offsets(PyEngine& engine, const py::object& str,
                              const SpecialRules& specials) {
    const Text text = text_of_str(str.ptr());
    const Engine::Lease encoder(engine);
    std::vector<size_t> starts;
    without_gil([&](Interrupt& interrupt) { encoder->encode(text, specials, interrupt, starts); },
                text.length() >= kKeepGilBelow);
    return py::make_tuple(engine.to_list(encoder->ids.view()), starts);
}

py::object encode_piece(PyEngine& engine, const py::bytes& piece) {
    const Bytes bytes = bytes_of(piece);
    const Engine::Lease encoder(engine);
    without_gil([&](Interrupt& interrupt) { encoder->encode_piece(bytes, interrupt); },
                bytes.size() >= kKeepGilBelow);
    return engine.to_list(encoder->ids.view());
}

std::vector<int64_t> count(const PyEngine& engine, const Texts& texts, const SpecialRules& specials,
                           size_t threads) {
    const bool tiny = texts.items.size() == 1 && texts.items[0].length() < kKeepGilBelow;
    return without_gil(
        [&](Interrupt& interrupt) {
            return count_batch(engine, texts.items, specials, tiny ? 1 : thread_count(threads),
                               interrupt);
        },
        !tiny);
}

py::list chunk(const PyEngine& engine, const py::object& str, const SpecialRules& specials,
               size_t max_tokens, size_t overlap, size_t max_chunks) {
    const Text text = text_of_str(str.ptr());
    const std::vector<Range> ranges = without_gil(
        [&](Interrupt& interrupt) {
            return chunk_text(engine, text, specials, max_tokens, overlap, max_chunks, interrupt);
        },
        text.length() >= kKeepGilBelow);
    py::list chunks;
    for (const auto [begin, end] : ranges) {
        chunks.append(owned(PyUnicode_Substring(str.ptr(), static_cast<Py_ssize_t>(begin),
                                                static_cast<Py_ssize_t>(end))));
    }
    return chunks;
}

// Returns bytes if `errors` is None, and else a str.
py::object decode(const PyEngine& engine, py::handle tokens, const char* errors,
                  bool skip_unknown) {
    Buffer<TokenId> ids;
    read_ids(tokens, skip_unknown, ids);
    Buffer<uint8_t> bytes;
    without_gil(
        [&](Interrupt& interrupt) {
            constexpr size_t kIdsAtOnce = 4096;
            for (std::span<const TokenId> rest = ids.view(); !rest.empty(); interrupt.check()) {
                const size_t wanted = std::min(rest.size(), kIdsAtOnce);
                const size_t done =
                    engine.vocabulary().spellings().decode(rest.first(wanted), bytes);
                if (done < wanted && !skip_unknown) {
                    throw py::key_error("Invalid token for decoding: " +
                                        std::to_string(rest[done]));
                }
                rest = rest.subspan(std::min(done + 1, wanted));
            }
        },
        ids.size() >= 8 * kKeepGilBelow);
    const std::string_view chars = ids.empty() ? "" : to_chars(bytes.view());
    return owned(errors == nullptr ? PyBytes_FromStringAndSize(chars.data(), std::ssize(chars))
                                   : PyUnicode_DecodeUTF8(chars.data(), std::ssize(chars), errors));
}

}  // namespace

void bind_engine(py::module_& module) {
    py::class_<TokenList>(module, "TokenList")
        .def_static("of_dict", tokens_of_dict)
        .def_static("of_rank_file",
                    [](const py::bytes& file) { return parse_rank_file(bytes_of(file)); })
        .def("to_dict", tokens_to_dict)
        .def("__len__", &TokenList::size)
        .def("max_id", [](const TokenList& tokens) {
            TokenId highest = 0;
            for (size_t i = 0; i < tokens.size(); ++i) highest = std::max(highest, tokens.id(i));
            return highest;
        });

    py::class_<PyEngine>(module, "Engine")
        .def(py::init(&make_engine))
        .def("encode_function", make_encode_function)
        .def("encode_lists", encode_to_lists)
        .def("encode_flat", encode_flat)
        .def("encode_with_offsets", encode_with_offsets)
        .def("encode_piece", encode_piece)
        .def("count", count)
        .def("chunk", chunk)
        .def("decode", decode)
        .def("tokens", [](const PyEngine& engine) { return engine.vocabulary().tokens(); })
        .def("find_token",
             [](const PyEngine& engine, const py::bytes& token) {
                 const TokenId id = engine.vocabulary().find(bytes_of(token));
                 return id == kNoToken ? std::nullopt : std::optional(id);
             })
        .def("merges", [](const PyEngine& engine) {
            MergeList merges;
            for (const Merge& merge : engine.vocabulary().merges())
                merges.emplace_back(merge.left, merge.right, merge.merged);
            return merges;
        });
}

}  // namespace tokmill
