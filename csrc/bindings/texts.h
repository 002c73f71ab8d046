// Python objects as the core's borrowed texts and bytes.
#pragma once

#include <optional>
#include <vector>

#include "bindings/bindings.h"
#include "corpus/arrow_texts.h"
#include "split/work_plan.h"

namespace tokmill {

// Reads a str in place. Throws TypeError for anything else.
inline Text text_of_str(PyObject* object) {
    if (!PyUnicode_Check(object)) {
        throw py::type_error(std::string("text must be a str, not ") + Py_TYPE(object)->tp_name);
    }
#if PY_VERSION_HEX < 0x030C0000
    if (PyUnicode_READY(object) != 0) throw py::error_already_set();
#endif
    const auto kind = PyUnicode_KIND(object);
    const Text::Form form = PyUnicode_IS_ASCII(object)     ? Text::kUtf8
                            : kind == PyUnicode_1BYTE_KIND ? Text::kLatin1
                            : kind == PyUnicode_2BYTE_KIND ? Text::kUcs2
                                                           : Text::kUcs4;
    return {PyUnicode_DATA(object), static_cast<size_t>(PyUnicode_GET_LENGTH(object)), form};
}

inline Bytes bytes_of(py::handle bytes) {
    char* data = nullptr;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(bytes.ptr(), &data, &size) != 0) throw py::error_already_set();
    return to_bytes({data, static_cast<size_t>(size)});
}

inline Text text_of(py::handle str_or_bytes) {
    return PyBytes_Check(str_or_bytes.ptr()) ? Text(bytes_of(str_or_bytes))
                                             : text_of_str(str_or_bytes.ptr());
}

inline py::bytes to_python(Bytes bytes) { return {to_chars(bytes)}; }

// Takes over a new reference, or throws the pending Python error if it is null.
inline py::object owned(PyObject* object) {
    if (object == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(object);
}

// Holds a Python object's contiguous buffer, so that its memory cannot move.
class HeldBuffer {
public:
    explicit HeldBuffer(py::handle object) {
        if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0)
            throw py::error_already_set();
    }
    HeldBuffer(const HeldBuffer&) = delete;
    HeldBuffer& operator=(const HeldBuffer&) = delete;
    ~HeldBuffer() { PyBuffer_Release(&view_); }

    Bytes bytes() const {
        return {static_cast<const uint8_t*>(view_.buf), static_cast<size_t>(view_.len)};
    }

private:
    Py_buffer view_{};
};

// Documents, and what keeps them alive while the GIL is released.
struct Texts : NullableTexts {
    Documents documents() const { return {items, first_follows_cut}; }

    bool first_follows_cut = false;
    py::object objects;
    std::unique_ptr<HeldBuffer> buffer;
    std::vector<arrow::Owned<arrow::Array>> arrays;
};

// Borrows the texts of an iterable. The result's `objects` is a tuple of them.
Texts texts_of_objects(py::handle iterable, bool allow_bytes, bool allow_none);

// Returns nothing if the object exports no Arrow column of texts.
std::optional<Texts> texts_of_arrow(const py::object& source);

}  // namespace tokmill
