// Documents from Python objects or from one buffer, and the helpers of the corpus readers.
#include "bindings/texts.h"

#include "base/errors.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "corpus/json_lines.h"

namespace tokmill {
namespace {

Texts texts_of_objects(const py::object& iterable, bool allow_bytes) {
    Texts texts;
    texts.objects = owned(PySequence_Tuple(iterable.ptr()));
    for (const py::handle item : texts.objects) {
        texts.items.push_back(allow_bytes ? text_of(item) : text_of_str(item.ptr()));
    }
    return texts;
}

Texts texts_of_buffer(const py::object& data, const Int64Array& offsets, bool starts_document) {
    Texts texts;
    texts.buffer = std::make_unique<HeldBuffer>(data);
    texts.first_follows_cut = !starts_document;
    const Bytes bytes = texts.buffer->bytes();
    const std::span<const int64_t> bounds = span_of(offsets);
    for (size_t i = 1; i < bounds.size(); ++i) {
        const auto begin = static_cast<size_t>(bounds[i - 1]), end = static_cast<size_t>(bounds[i]);
        if (begin > end || end > bytes.size())
            throw InputError("document offsets are out of order or range");
        texts.items.emplace_back(bytes.subspan(begin, end - begin));
    }
    return texts;
}

py::tuple extract_json_field(const py::object& data, const std::string& field) {
    const HeldBuffer lines(data);
    FieldTexts texts = without_gil([&](Interrupt&) { return extract_field(lines.bytes(), field); },
                                   lines.bytes().size() > 4096);
    const Bytes bytes = texts.bytes.view();
    return py::make_tuple(
        array_owning(std::move(texts.bytes), bytes.data(), bytes.size(), py::dtype::of<uint8_t>()),
        copy_to_array(texts.offsets), texts.consumed, texts.lines);
}

size_t measure_valid_utf8(const py::object& data) {
    const HeldBuffer buffer(data);
    return without_gil([&](Interrupt&) { return valid_utf8_prefix(buffer.bytes()); },
                       buffer.bytes().size() > 1 << 16);
}

}  // namespace

void bind_texts(py::module_& module) {
    py::class_<Texts>(module, "Texts")
        .def_static("of_objects", texts_of_objects, "texts"_a, "allow_bytes"_a = false)
        .def("has_surrogates",
             [](const Texts& texts) {
                 return std::ranges::any_of(texts.items, &Text::has_surrogates);
             })
        .def_static("of_buffer", texts_of_buffer, "data"_a, "offsets"_a,
                    "starts_document"_a = true);
    module.def(
        "has_surrogates", [](py::handle text) { return text_of_str(text.ptr()).has_surrogates(); },
        "text"_a);
    module.def("extract_json_field", extract_json_field, "lines"_a, "field"_a);
    module.def("valid_utf8_prefix", measure_valid_utf8, "data"_a);
}

}  // namespace tokmill
