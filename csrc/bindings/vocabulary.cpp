// Lists of tokens and of merges. Python cannot change either.
#include <pybind11/stl.h>

#include "bindings/texts.h"
#include "vocab/merge_list.h"
#include "vocab/rank_file.h"

namespace tokmill {
namespace {

TokenId read_id(Bytes token, py::handle number) {
    const py::object index = owned(PyNumber_Index(number.ptr()));
    int overflow = 0;
    const long long id = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
    if (id >= 0 && id < kNoToken) return static_cast<TokenId>(id);
    const std::string shown = overflow == 0 ? "the id " + std::to_string(id) : "a huge id";
    throw IdOutOfRange("the token " + quoted(token) + " has " + shown +
                       "; ids must be from 0 to 4294967294");
}

TokenList tokens_of_dict(const py::dict& ranks) {
    TokenList tokens;
    // A snapshot, since a rank's __index__ could change the dict.
    for (const py::handle item : owned(PyDict_Items(ranks.ptr()))) {
        const Bytes token = bytes_of(PyTuple_GET_ITEM(item.ptr(), 0));
        tokens.add(token, read_id(token, PyTuple_GET_ITEM(item.ptr(), 1)));
    }
    return tokens;
}

py::dict tokens_to_dict(const TokenList& tokens) {
    py::dict ranks;
    for (size_t i = 0; i < tokens.size(); ++i) ranks[to_python(tokens.bytes(i))] = tokens.id(i);
    return ranks;
}

TokenId max_id(const TokenList& tokens) {
    TokenId highest = 0;
    for (size_t i = 0; i < tokens.size(); ++i) highest = std::max(highest, tokens.id(i));
    return highest;
}

using Triples = std::vector<std::array<TokenId, 3>>;

MergeList merges_of_triples(const Triples& triples) {
    MergeList list;
    for (const auto& [left, right, merged] : triples) list.merges.push_back({left, right, merged});
    return list;
}

Triples merges_to_triples(const MergeList& list) {
    Triples triples;
    for (const Merge& merge : list.merges) {
        triples.push_back({merge.left, merge.right, merge.merged});
    }
    return triples;
}

}  // namespace

void bind_vocabulary(py::module_& module) {
    py::class_<TokenList>(module, "TokenList")
        .def_static("of_dict", tokens_of_dict, "ranks"_a)
        .def_static(
            "of_rank_file", [](const py::bytes& file) { return parse_rank_file(bytes_of(file)); },
            "file"_a)
        .def("to_dict", tokens_to_dict)
        .def("to_rank_file",
             [](const TokenList& tokens) { return py::bytes(write_rank_file(tokens)); })
        .def("max_id", max_id)
        .def("__len__", &TokenList::size);
    py::class_<MergeList>(module, "MergeList")
        .def(py::init(&merges_of_triples), "triples"_a)
        .def("to_triples", merges_to_triples)
        .def("__len__", [](const MergeList& list) { return list.merges.size(); });
}

}  // namespace tokmill
