// The sections of the extension module. python/tokmill/_native.pyi describes what they export.
#pragma once

#include <pybind11/pybind11.h>

namespace tokmill {

namespace py = pybind11;
using namespace py::literals;

void bind_texts(py::module_& module);
void bind_vocabulary(py::module_& module);
void bind_stages(py::module_& module);
void bind_patterns(py::module_& module);
void bind_engine(py::module_& module);
void bind_encodings(py::module_& module);
void bind_layouts(py::module_& module);
void bind_corpus(py::module_& module);
void bind_curation(py::module_& module);
void bind_training(py::module_& module);
void bind_rows(py::module_& module);

// Sets the Python error for the exception being handled.
void set_python_error();

}  // namespace tokmill
