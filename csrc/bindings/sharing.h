// Without a GIL, threads that use one object contend for its reference count, which costs more than
// encoding a line. These two functions avoid that. With a GIL they do nothing.
#pragma once

#include "bindings/bindings.h"

namespace tokmill {

// Defers reference counting for an object that Python code loads. Only the cycle collector frees it
// afterwards.
inline void defer_reference_counts([[maybe_unused]] py::handle value) {
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    PyUnstable_Object_EnableDeferredRefcount(value.ptr());
#endif
}

// Makes an object immortal. An argument's default needs this, since each call counts it even when
// counting is deferred.
inline void make_immortal([[maybe_unused]] py::handle value) {
#ifdef Py_GIL_DISABLED
    Py_SET_REFCNT(value.ptr(), PY_SSIZE_T_MAX);
#endif
}

}  // namespace tokmill
