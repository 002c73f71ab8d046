// Bindings that decode ids to bytes or text.
#include "bindings/engine.h"
#include "bindings/gil.h"
#include "bindings/texts.h"

namespace tokmill {
namespace {

using Scratch = Pool<DecodeBuffers>::Lease;

std::string_view decode(const PyEngine& engine, const Scratch& scratch,
                        const Decoder::Options& options) {
    try {
        return to_chars(without_gil(
            [&](Interrupt& interrupt) {
                return engine.decoder().decode(scratch->ids, options, scratch->bytes, interrupt);
            },
            scratch->ids.size() >= 8 * kKeepGilBelow));
    } catch (const UnknownId& unknown) {
        throw py::key_error("Invalid token for decoding: " + std::to_string(unknown.id));
    }
}

}  // namespace

py::bytes decode_bytes(const PyEngine& engine, py::handle tokens, bool skip_unknown,
                       bool skip_special, bool starts_text) {
    const Scratch scratch(engine.idle_buffers);
    read_ids(tokens, skip_unknown, scratch->ids);
    return {decode(engine, scratch, {skip_unknown, skip_special, starts_text})};
}

py::object decode_text(const PyEngine& engine, py::handle tokens, py::handle errors,
                       bool skip_unknown, bool skip_special) {
    if (!PyUnicode_Check(errors.ptr())) throw py::type_error("`errors` must be a str");
    const char* handler = PyUnicode_AsUTF8(errors.ptr());
    if (handler == nullptr) throw py::error_already_set();
    const Scratch scratch(engine.idle_buffers);
    read_ids(tokens, skip_unknown, scratch->ids);
    Decoder::Options options{skip_unknown, skip_special};
    std::string_view text = decode(engine, scratch, options);

    // Other tokens are whole characters, so if the text is UTF-8, no run of byte tokens is broken.
    if (engine.decoder().has_byte_tokens() && std::string_view(handler) == "replace") {
        if (PyObject* valid = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "strict"))
            return owned(valid);
        PyErr_Clear();
        options.replaces_broken_runs = true;
        text = decode(engine, scratch, options);
    }
    return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), handler));
}

void bind_decoding(py::class_<PyEngine>& engine_class) {
    engine_class
        .def("decode_bytes", decode_bytes, "tokens"_a, "skip_unknown"_a = false,
             "skip_special"_a = false, "starts_text"_a = false)
        .def("decode_text", decode_text, "tokens"_a, "errors"_a, "skip_unknown"_a,
             "skip_special"_a);
}

}  // namespace tokmill
