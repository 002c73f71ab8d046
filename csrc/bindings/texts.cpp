// Documents from Python objects or from one buffer.
#include "bindings/texts.h"

#include <pybind11/stl.h>

#include "base/errors.h"
#include "base/pages.h"
#include "bindings/arrays.h"

namespace tokmill {
namespace {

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

}  // namespace

Texts texts_of_objects(py::handle iterable, bool allow_bytes, bool allow_none) {
    Texts texts;
    texts.objects = owned(PySequence_Tuple(iterable.ptr()));
    texts.items.reserve(py::len(texts.objects));
    const std::span items(PySequence_Fast_ITEMS(texts.objects.ptr()), py::len(texts.objects));
    for (size_t i = 0; i < items.size(); ++i) {
        // No other thread has work yet, and each long text lies on a page of its own.
        constexpr size_t kAhead = 16;
        if (i + kAhead < items.size()) prefetch(items[i + kAhead]);
        const py::handle item = items[i];
        if (allow_none && item.is_none()) {
            texts.add_null();
            continue;
        }
        try {
            texts.items.push_back(allow_bytes ? text_of(item) : text_of_str(item.ptr()));
        } catch (const py::type_error& error) {
            throw py::type_error(error.what() + (", in row " + std::to_string(texts.rows())));
        }
    }
    return texts;
}

void bind_texts(py::module_& module) {
    py::class_<Texts>(module, "Texts")
        .def_static("of_objects", texts_of_objects, "texts"_a, "allow_bytes"_a = false,
                    "allow_none"_a = false)
        .def_static("of_arrow", texts_of_arrow, "source"_a)
        .def("null_rows", [](const Texts& texts) { return texts.null_rows; })
        .def("has_surrogates",
             [](const Texts& texts) {
                 return std::ranges::any_of(texts.items, &Text::has_surrogates);
             })
        .def_static("of_buffer", texts_of_buffer, "data"_a, "offsets"_a,
                    "starts_document"_a = true);
    module.def(
        "has_surrogates", [](py::handle text) { return text_of_str(text.ptr()).has_surrogates(); },
        "text"_a);
}

}  // namespace tokmill
