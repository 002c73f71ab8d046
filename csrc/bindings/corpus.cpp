// Bindings for the corpus readers' byte-level scans.
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <deque>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "corpus/json_lines.h"
#include "corpus/small_files.h"

namespace tokmill {
namespace {

// Runs scan(bytes), and releases the GIL if that takes long enough to be worth it.
template <class Scan>
auto scan_without_gil(const py::object& data, Scan scan) {
    const HeldBuffer buffer(data);
    return without_gil([&](Interrupt&) { return scan(buffer.bytes()); },
                       buffer.bytes().size() > 1 << 16);
}

py::tuple extract_json_field(const std::vector<py::object>& data, const std::string& field,
                             const std::vector<std::string>& other_fields) {
    std::deque<HeldBuffer> held;
    std::vector<Bytes> runs;
    runs.reserve(data.size());
    for (const py::object& each : data) runs.push_back(held.emplace_back(each).bytes());
    FieldTexts texts =
        without_gil([&](Interrupt&) { return extract_field(runs, field, other_fields); });
    py::list others;
    for (FieldValues& values : texts.others)
        others.append(py::make_tuple(data_and_offsets(values), values.is_in_any_record));
    return py::make_tuple(data_and_offsets(texts), copy_to_array(texts.numbers), texts.lines,
                          texts.consumed, others);
}

py::tuple split(const py::object& data, const std::string& separator, const std::string& ending) {
    NumberedTexts texts = scan_without_gil(
        data, [&](Bytes text) { return split_documents(text, separator, ending); });
    return py::make_tuple(data_and_offsets(texts), copy_to_array(texts.numbers), texts.lines,
                          texts.consumed);
}

py::tuple take_texts_at(const py::object& data, const Int64Array& offsets,
                        const Int64Array& indexes) {
    const std::span<const int64_t> edges = span_of(offsets), wanted = span_of(indexes);
    JoinedTexts texts =
        scan_without_gil(data, [&](Bytes all) { return take_texts(all, edges, wanted); });
    return data_and_offsets(texts);
}

py::tuple read_files(const std::vector<SizedFile>& files) {
    JoinedTexts texts = without_gil([&](Interrupt&) { return read_plain_files(files); });
    return data_and_offsets(texts);
}

}  // namespace

void bind_corpus(py::module_& module) {
    module.def("extract_json_field", extract_json_field, "runs"_a, "field"_a,
               "other_fields"_a = py::tuple());
    module.def("take_texts", take_texts_at, "data"_a, "offsets"_a, "indexes"_a);
    module.def("read_plain_files", read_files, "files"_a);
    module.def("split_documents", split, "text"_a, "separator"_a, "ending"_a);
    module.def(
        "valid_utf8_prefix",
        [](const py::object& data) { return scan_without_gil(data, valid_utf8_prefix); }, "data"_a);
    module.def(
        "count_line_ends",
        [](const py::object& text) { return scan_without_gil(text, count_line_ends); }, "text"_a);
    // This function keeps the GIL, since most values are far shorter than the text that it is
    // given.
    module.def(
        "end_of_json_value",
        [](const py::object& text) { return end_of_json_value(HeldBuffer(text).bytes()); },
        "text"_a);
}

}  // namespace tokmill
