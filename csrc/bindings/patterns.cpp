// What the pattern parser builds, and the pre-tokenizers that split by a pattern.
#include <pybind11/stl.h>

#include "bindings/gil.h"
#include "bindings/python_split.h"
#include "pretokenize/grammar.h"
#include "pretokenize/regex_split.h"

namespace tokmill {
namespace {

template <class Kind>
using SplitClass = py::class_<Kind, PreTokenizer, std::shared_ptr<Kind>>;

void bind_trees(py::module_& module) {
    py::class_<CharSet>(module, "CharSet")
        .def(py::init<std::vector<uint32_t>>(), "flips"_a)
        .def("flips", &CharSet::flips)
        .def("__len__", [](const CharSet& set) { return set.flips().size() / 2; })
        .def(
            "__contains__", [](const CharSet& set, uint32_t code) { return set.contains(code); },
            "code"_a)
        .def(
            "__eq__", [](const CharSet& set, const CharSet& other) { return set == other; },
            py::is_operator())
        .def("__or__", &CharSet::operator|, "other"_a)
        .def("__and__", &CharSet::operator&, "other"_a)
        .def("__xor__", &CharSet::operator^, "other"_a)
        .def("__invert__", &CharSet::operator~);
    py::class_<Regex, Regex::Ptr>(module, "Regex")
        .def_static("one_of", Regex::one_of, "chars"_a)
        .def_static("sequence", Regex::sequence, "items"_a)
        .def_static("choice", Regex::choice, "items"_a)
        .def_static("repeat", Regex::repeat, "item"_a, "least"_a, "most"_a, "greedy"_a)
        .def_static("atomic", Regex::atomic, "item"_a)
        .def_static("look_ahead", Regex::look_ahead, "item"_a, "negated"_a)
        .def_static("look_behind", Regex::look_behind, "chars"_a, "negated"_a);
}

std::shared_ptr<RegexSplit> make_regex_split(const Regex& regex, Behavior behavior, bool invert,
                                             const std::optional<RegexSplit::ByteChars>& byte_chars,
                                             bool use_tables, char32_t space_as) {
    const RegexSplit::Options options{behavior, invert, byte_chars, use_tables, space_as};
    return without_gil([&](Interrupt&) { return std::make_shared<RegexSplit>(regex, options); });
}

std::shared_ptr<GrammarSplit> make_grammar_split(Grammar::Family family, uint8_t max_digits,
                                                 bool contractions, bool marks_in_words,
                                                 bool slash_in_tail, bool han_apart,
                                                 bool whole_trailing_space) {
    return std::make_shared<GrammarSplit>(Grammar{family, max_digits, contractions, marks_in_words,
                                                  slash_in_tail, han_apart, whole_trailing_space});
}

}  // namespace

void bind_patterns(py::module_& module) {
    bind_trees(module);
    py::register_local_exception<PatternTooLarge>(module, "PatternTooLarge", PyExc_ValueError);
    py::enum_<Behavior>(module, "Behavior")
        .value("ISOLATED", Behavior::kIsolated)
        .value("REMOVED", Behavior::kRemoved)
        .value("CONTIGUOUS", Behavior::kContiguous)
        .value("MERGED_WITH_PREVIOUS", Behavior::kMergedWithPrevious)
        .value("MERGED_WITH_NEXT", Behavior::kMergedWithNext);
    SplitClass<RegexSplit>(module, "RegexSplit")
        .def(py::init(&make_regex_split), "regex"_a, "behavior"_a, "invert"_a, "byte_chars"_a,
             "use_tables"_a = true, "space_as"_a = U' ')
        .def("has_tables", &RegexSplit::has_tables)
        .def("splits_like", &RegexSplit::splits_like, "other"_a);

    py::enum_<Grammar::Family>(module, "Family")
        .value("GPT2", Grammar::kGpt2)
        .value("CL100K", Grammar::kCl100k)
        .value("O200K", Grammar::kO200k)
        .value("DEEPSEEK", Grammar::kDeepSeek);
    SplitClass<GrammarSplit>(module, "GrammarSplit")
        .def(py::init(&make_grammar_split), "family"_a, "max_digits"_a, "contractions"_a,
             "marks_in_words"_a, "slash_in_tail"_a, "han_apart"_a, "whole_trailing_space"_a);

    SplitClass<PythonSplit>(module, "PythonSplit")
        .def(py::init<py::function, bool>(), "find_spans"_a, "over_bytes"_a);
}

}  // namespace tokmill
