#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/cores.h"
#include "base/errors.h"
#include "bindings/bindings.h"
#include "bindings/sharing.h"
#include "simd/kernel.h"

namespace tokmill {
namespace {

// Sets the Python error that a class or function of tokmill._base.errors makes from `argument`.
void set_own_error(const char* maker, const std::string& argument) {
    try {
        const py::object error = py::module_::import("tokmill._base.errors").attr(maker)(argument);
        py::set_error(py::type::of(error), error);
    } catch (py::error_already_set& raised) {
        raised.restore();
    }
}

// Python writes the message, since the system's own is in some code page.
void set_file_error(const std::filesystem::filesystem_error& error) {
    const py::str path(py::cast(error.path1()));
#ifdef _WIN32
    PyErr_SetExcFromWindowsErrWithFilenameObject(PyExc_OSError, error.code().value(), path.ptr());
#else
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.ptr());
#endif
}

void translate(std::exception_ptr exception) {
    try {
        std::rethrow_exception(std::move(exception));
    } catch (const IdOutOfRange& error) {
        set_own_error("IdRangeError", error.what());
    } catch (const InputError& error) {
        py::set_error(PyExc_ValueError, error.what());
    } catch (const TruncationError& error) {
        py::set_error(PyExc_Exception, error.what());
    } catch (const DisallowedSpecial& error) {
        set_own_error("disallowed_special", error.token);
    } catch (const std::filesystem::filesystem_error& error) {
        set_file_error(error);
    }
}

}  // namespace

void set_python_error() {
    try {
        translate(std::current_exception());
    } catch (py::error_already_set& error) {
        error.restore();
    } catch (const py::builtin_exception& error) {
        error.set_error();
    } catch (const std::overflow_error& error) {
        py::set_error(PyExc_OverflowError, error.what());
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        py::set_error(PyExc_RuntimeError, error.what());
    }
}

}  // namespace tokmill

PYBIND11_MODULE(_native, module, pybind11::mod_gil_not_used()) {
    using namespace tokmill;
    module.def("defer_reference_counts", defer_reference_counts, "value"_a);
    module.def("make_immortal", make_immortal, "value"_a);
    py::register_local_exception_translator(translate);
    if (const char* name = std::getenv("TOKMILL_KERNEL"); name != nullptr && *name != '\0') {
        choose_kernel(name);
    }
    module.def("kernel", [] { return kernel().name; });
    module.def("choose_kernel", choose_kernel, "name"_a);
    module.def("available_kernels", [] {
        std::vector<std::string_view> names;
        for (const Kernel* candidate : available_kernels()) names.push_back(candidate->name);
        return names;
    });
    module.def("thread_count", thread_count, "wanted"_a);
    module.def("set_thread_limit", set_thread_limit, "limit"_a);
    module.def("cpu_quota", cpu_quota, "root"_a);
    bind_texts(module);
    bind_vocabulary(module);
    bind_stages(module);
    bind_patterns(module);
    bind_engine(module);
    bind_layouts(module);
    bind_corpus(module);
    bind_curation(module);
    bind_training(module);
    bind_rows(module);
}
