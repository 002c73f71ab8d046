#include "bindings/python_split.h"

#include <pybind11/stl.h>

#include "bindings/gil.h"
#include "bindings/texts.h"

namespace tokmill {

void PythonSplit::split(Pieces& pieces) const {
    const size_t size = pieces.text().size();
    pieces.starts().set(size);
    with_gil([&] {
        for (size_t begin = 0; begin < size;) {
            const size_t end = pieces.starts().next(begin);
            split_piece(pieces, begin, end);
            begin = end;
        }
    });
}

void PythonSplit::split_piece(Pieces& pieces, size_t begin, size_t end) const {
    const Bytes text = pieces.text().first(end);
    const std::string_view chars = to_chars(text.subspan(begin));
    const py::object str = owned(PyUnicode_Decode(
        chars.data(), std::ssize(chars), over_bytes_ ? "latin-1" : "utf-8", "surrogateescape"));
    const py::object found = owned(
        hang_if_finalizing([&] { return PyObject_CallOneArg(find_spans_.ptr(), str.ptr()); }));

    size_t position = 0, at = begin;
    const auto advance_to = [&](size_t wanted, bool drop) {
        const size_t from = at;
        for (; position < wanted && at < end; ++position) {
            at += over_bytes_ ? 1 : decode_utf8(text, at).size;
        }
        for (size_t byte = from; drop && byte < at; ++byte) pieces.dropped().set(byte);
        pieces.starts().set(at);
    };
    const auto spans = found.cast<std::vector<size_t>>();
    for (size_t i = 0; i + 1 < spans.size(); i += 2) {
        advance_to(spans[i], /*drop=*/true);
        advance_to(spans[i + 1], /*drop=*/false);
    }
    advance_to(chars.size(), /*drop=*/true);
}

}  // namespace tokmill
