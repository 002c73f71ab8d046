#include "bindings/id_lists.h"

#include <pybind11/critical_section.h>

#include "base/pages.h"
#include "bindings/texts.h"

namespace tokmill {
namespace {

// An int from 1 to 2 ** 30 is read directly: a call for each would double the cost of decoding.
bool is_small_id(PyObject* item) {
    if (!PyLong_CheckExact(item)) return false;
#if PY_VERSION_HEX >= 0x030C0000
    const auto* number = reinterpret_cast<PyLongObject*>(item);
    return PyUnstable_Long_IsCompact(number) != 0 && PyUnstable_Long_CompactValue(number) > 0;
#else
    return Py_SIZE(item) == 1;
#endif
}

TokenId small_id(PyObject* item) {
    const auto* number = reinterpret_cast<PyLongObject*>(item);
#if PY_VERSION_HEX >= 0x030C0000
    return static_cast<TokenId>(PyUnstable_Long_CompactValue(number));
#else
    return number->ob_digit[0];
#endif
}

// Returns how many of the first items are small ids.
Py_ssize_t read_small_ids(PyObject* const* items, Py_ssize_t count, TokenId* out) {
    constexpr Py_ssize_t kAhead = 48;
    Py_ssize_t i = 0;
    for (; i + kAhead < count && is_small_id(items[i]); ++i) {
        prefetch(items[i + kAhead]);
        out[i] = small_id(items[i]);
    }
    for (; i < count && is_small_id(items[i]); ++i) out[i] = small_id(items[i]);
    return i;
}

int64_t read_any_int(PyObject* item) {
    const auto held = py::reinterpret_borrow<py::object>(item);
    int overflow = 0;
    return PyLong_AsLongLongAndOverflow(owned(PyNumber_Index(held.ptr())).ptr(), &overflow);
}

bool is_id(int64_t value, bool skip_invalid) {
    if (static_cast<uint64_t>(value) <= kNoToken) [[likely]]
        return true;
    if (skip_invalid) return false;
    throw std::overflow_error(
        "a token id must be from 0 to 4294967295; pass `skip_unknown=True` to skip padding");
}

template <class Id>
bool read_array(const py::buffer_info& array, bool skip_invalid, Buffer<TokenId>& out) {
    if (!array.item_type_is_equivalent_to<Id>()) return false;
    TokenId* end = out.room(static_cast<size_t>(array.size));
    for (py::ssize_t i = 0; i < array.size; ++i) {
        const auto value = static_cast<int64_t>(
            load<Id>(static_cast<const char*>(array.ptr) + i * array.strides[0]));
        if (is_id(value, skip_invalid)) *end++ = static_cast<TokenId>(value);
    }
    out.set_end(end);
    return true;
}

bool read_as_array(py::handle tokens, bool skip_invalid, Buffer<TokenId>& out) {
    if (PyObject_CheckBuffer(tokens.ptr()) == 0) return false;
    const py::buffer_info array = py::reinterpret_borrow<py::buffer>(tokens).request();
    if (array.ndim != 1)
        throw py::type_error("tokens must have one dimension; use decode_batch for rows");
    return read_array<uint16_t>(array, skip_invalid, out) ||
           read_array<uint32_t>(array, skip_invalid, out) ||
           read_array<int32_t>(array, skip_invalid, out) ||
           read_array<int64_t>(array, skip_invalid, out);
}

}  // namespace

// The cycle collector would visit every id, again and again, which takes a third as long as making
// the lists. The price is that a cycle which a caller later builds through one is never freed.
void hide_from_collector(const py::object& list) {
    constexpr py::ssize_t kLongList = 256;
    if (PyList_GET_SIZE(list.ptr()) >= kLongList) PyObject_GC_UnTrack(list.ptr());
}

py::object ListMaker::operator()(std::span<const TokenId> ids) {
    py::object list = owned(PyList_New(std::ssize(ids)));
    PyObject** items = PySequence_Fast_ITEMS(list.ptr());
    const std::span<py::object> ints = ints_;
    // One loop starts loading the objects and another touches them.
    for (size_t i = 0; i < ids.size(); ++i) {
        items[i] = ids[i] < ints.size() ? ints[ids[i]].ptr() : nullptr;
        prefetch(items[i]);
    }
    for (size_t i = 0; i < ids.size(); ++i) {
        if (items[i] != nullptr) [[likely]] {
            Py_INCREF(items[i]);
            continue;
        }
        items[i] = PyLong_FromUnsignedLong(ids[i]);
        if (items[i] == nullptr) {
            std::fill(items + i, items + ids.size(), nullptr);  // the rest are only borrowed
            throw py::error_already_set();
        }
        if (ids[i] < ints.size()) ints[ids[i]] = py::reinterpret_borrow<py::object>(items[i]);
    }
    hide_from_collector(list);
    return list;
}

TokenId read_id(py::handle token) {
    if (is_small_id(token.ptr())) return small_id(token.ptr());
    const int64_t value = read_any_int(token.ptr());
    if (!is_id(value, /*skip_invalid=*/true))
        throw std::overflow_error("a token id must be from 0 to 4294967295");
    return static_cast<TokenId>(value);
}

void read_ids(py::handle tokens, bool skip_invalid, Buffer<TokenId>& out) {
    if (!PyList_CheckExact(tokens.ptr()) && read_as_array(tokens, skip_invalid, out)) return;
    // A torch tensor is not a buffer, and is slow to index.
    const bool converts = !PyList_CheckExact(tokens.ptr()) && py::hasattr(tokens, "tolist");
    const py::object source =
        converts ? tokens.attr("tolist")() : py::reinterpret_borrow<py::object>(tokens);
    if (PyUnicode_Check(source.ptr()) || PySequence_Check(source.ptr()) == 0) {
        throw py::type_error(std::string("tokens must be a sequence of ints, not ") +
                             Py_TYPE(source.ptr())->tp_name);
    }
    const py::object sequence = owned(PySequence_Fast(source.ptr(), "tokens must be a sequence"));
    const py::scoped_critical_section lock(sequence);
    Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence.ptr());
    PyObject** items = PySequence_Fast_ITEMS(sequence.ptr());
    TokenId* end = out.room(static_cast<size_t>(size));
    for (Py_ssize_t i = 0; i < size; ++i) {
        const Py_ssize_t small = read_small_ids(items + i, size - i, end);
        end += small;
        i += small;
        if (i == size) break;

        // An item's __index__ can change the list, or let another thread do so.
        const int64_t value = read_any_int(items[i]);
        size = std::min(size, PySequence_Fast_GET_SIZE(sequence.ptr()));
        items = PySequence_Fast_ITEMS(sequence.ptr());
        if (is_id(value, skip_invalid)) *end++ = static_cast<TokenId>(value);
    }
    out.set_end(end);
}

}  // namespace tokmill
