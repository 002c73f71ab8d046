// The engine's Python wrapper, and the functions that its binding files share.
#pragma once

#include "base/result_memory.h"
#include "bindings/arrays.h"
#include "bindings/id_lists.h"
#include "bindings/texts.h"
#include "encode/batch.h"

namespace tokmill {

inline constexpr size_t kKeepGilBelow = 2048;  // characters, or tokens

// Scratch space for one decode call.
struct DecodeBuffers {
    Buffer<TokenId> ids;
    Buffer<uint8_t> bytes;

    void reset() {
        ids.clear_and_trim();
        bytes.clear_and_trim();
    }
};

// An Engine, with a cache of Python ints for its ids and a pool of decode buffers.
struct PyEngine : Engine {
    template <class... Arguments>
    explicit PyEngine(size_t token_count, Arguments&&... arguments)
        : Engine(std::forward<Arguments>(arguments)...), to_list(token_count + 256) {}

    ListMaker to_list;
    mutable Pool<DecodeBuffers> idle_buffers;
};

// Takes over a result's memory, or copies it.
py::array to_array(ResultMemory ids, const py::dtype& dtype);

// Throws InputError unless ids can be stored as that type.
size_t id_size_of(const py::dtype& dtype);

// `options` has the number of threads that the caller asked for.
FlatIds encode_texts(const PyEngine& engine, const Texts& texts, const AddedTokens& added,
                     BatchOptions options);

py::object encode_piece(PyEngine& engine, Bytes piece);

py::list encode_to_lists(PyEngine& engine, const Texts& texts, const AddedTokens& added,
                         size_t threads, const std::vector<TokenId>& before,
                         const std::vector<TokenId>& after, std::optional<uint32_t> max_ids);

py::bytes decode_bytes(const PyEngine& engine, py::handle tokens, bool skip_unknown,
                       bool skip_special, bool starts_text);
py::object decode_text(const PyEngine& engine, py::handle tokens, py::handle errors,
                       bool skip_unknown, bool skip_special);

void bind_short_calls(py::module_& module, py::class_<PyEngine>& engine_class);
void bind_decoding(py::class_<PyEngine>& engine_class);
void bind_spans(py::module_& module, py::class_<PyEngine>& engine_class);

}  // namespace tokmill
