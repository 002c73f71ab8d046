// Running with and without the GIL.
#pragma once

#include <Python.h>
#include <pybind11/pybind11.h>

#include <thread>
#include <utility>

#include "base/interrupt.h"

namespace tokmill {

#ifdef Py_GIL_DISABLED
inline constexpr bool kIsFreeThreaded = true;
#else
inline constexpr bool kIsFreeThreaded = false;
#endif

// This thread's Python state, while it has released the GIL.
inline thread_local PyThreadState* released_state = nullptr;

inline void release_gil() { released_state = PyEval_SaveThread(); }

// At exit, CPython before 3.14 ends a daemon thread that wants the GIL by unwinding it, which would
// abort the process. The thread sleeps instead, as later versions have it do. `call` must be plain
// C, so that nothing else is thrown.
template <class Call>
auto hang_if_finalizing(Call call) noexcept {
    try {
        return call();
    } catch (...) {
        while (true) std::this_thread::sleep_for(std::chrono::hours(1));
    }
}

inline void retake_gil() noexcept {
    hang_if_finalizing([] { PyEval_RestoreThread(std::exchange(released_state, nullptr)); });
}

// Calls kEnter on construction and kLeave on destruction, if `active`.
template <void (*kEnter)(), void (*kLeave)()>
class GilScope {
public:
    explicit GilScope(bool active) : active_(active) {
        if (active_) kEnter();
    }
    GilScope(const GilScope&) = delete;
    GilScope& operator=(const GilScope&) = delete;
    ~GilScope() {
        if (active_) kLeave();
    }

private:
    bool active_;
};

// Runs `work` with the GIL, on a thread that Python called.
template <class Work>
auto with_gil(Work work) {
    const GilScope<retake_gil, release_gil> scope(released_state != nullptr);
    return work();
}

inline void raise_pending_signal() {
    with_gil([] {
        if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
    });
}

// Runs work(interrupt) without the GIL, and lets Ctrl-C stop it. For a few microseconds of work,
// `release` should be false: getting the GIL back from a busy thread takes milliseconds.
template <class Work>
auto without_gil(Work work, bool release = true) {
    Interrupt interrupt(raise_pending_signal);
    const GilScope<release_gil, retake_gil> scope(release);
    return work(interrupt);
}

}  // namespace tokmill
