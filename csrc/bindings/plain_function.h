// Python functions for the shortest calls, where pybind11's dispatch would cost as much as the
// work.
#pragma once

#include <memory>
#include <utility>

#include "bindings/texts.h"

namespace tokmill {

// Makes a function that takes exactly kCount arguments, by position. `call` gets each as a handle.
template <size_t kCount, class Call>
py::object plain_function(const char* name, Call call) {
    constexpr auto kEntry =
        +[](PyObject* self, PyObject* const* arguments, Py_ssize_t count) -> PyObject* {
        try {
            if (count != kCount) throw py::type_error("wrong number of arguments");
            const Call& held = *static_cast<Call*>(PyCapsule_GetPointer(self, nullptr));
            const auto spread = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
                return py::object(held(py::handle(arguments[kIndex])...));
            };
            return spread(std::make_index_sequence<kCount>()).release().ptr();
        } catch (const std::exception&) {
            set_python_error();
            return nullptr;
        }
    };
    // CPython keeps every kind of function under one type, and the flag says which it is.
    static PyMethodDef method{name,
                              reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kEntry)),
                              METH_FASTCALL, nullptr};
    auto held = std::make_unique<Call>(std::move(call));
    const py::capsule keeper(held.get(), [](void* pointer) { delete static_cast<Call*>(pointer); });
    std::ignore = held.release();
    return owned(PyCFunction_New(&method, keeper.ptr()));
}

inline bool is_true(py::handle value) {
    if (value.ptr() == Py_False) return false;
    const int truth = PyObject_IsTrue(value.ptr());
    if (truth < 0) throw py::error_already_set();
    return truth != 0;
}

}  // namespace tokmill
