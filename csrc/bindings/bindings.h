// The parts of the extension module. python/tokmill/_native.pyi describes what they export.
#pragma once

#include <pybind11/pybind11.h>

namespace tokmill {

namespace py = pybind11;

void bind_splitting(py::module_& module);
void bind_engine(py::module_& module);
void bind_training(py::module_& module);
void bind_windows(py::module_& module);

// Sets the Python error for the exception being handled.
void set_python_error();

}  // namespace tokmill
