#include "bindings/encodings.h"

#include <pybind11/critical_section.h>
#include <pybind11/stl.h>

namespace tokmill {
namespace {

using State = PyEncoding::State;
using Bounds = std::pair<size_t, size_t>;

constexpr int kPickleVersion = 1;

// Applies change() to a copy of the object's encoding, and makes that copy its new state.
template <class Change>
void change_encoding(py::handle object, Change change) {
    const State before = PyEncoding::state_of(object);
    Encoding encoding = before->whole();
    change(encoding);
    PyEncoding after = PyEncoding::of(std::move(encoding), before->engine);
    const py::scoped_critical_section lock(object);
    object.cast<PyEncoding&>() = std::move(after);
}

// Returns a list of make(run, index) for each token.
template <class Make>
py::object column(const Encoding& row, Make make) {
    py::object list = owned(PyList_New(static_cast<Py_ssize_t>(row.size())));
    // Until it is full, no other thread may find it through the collector.
    PyObject_GC_UnTrack(list.ptr());
    PyObject** next = PySequence_Fast_ITEMS(list.ptr());
    for (const Run& run : row.runs) {
        for (size_t step = 0; step < run.size; ++step)
            *next++ = py::object(make(run, run.index(step))).release().ptr();
    }
    PyObject_GC_Track(list.ptr());
    hide_from_collector(list);
    return list;
}

// Returns a column of a field that is constant within each run. Repeating a list is much faster
// than filling one, so it starts as repeats of the longest run's value.
template <class Field>
py::object flag_column(const EncodingState& state, Field Run::* field) {
    const std::vector<Run>& runs = state.row.runs;
    if (runs.empty()) return py::list();
    const Field usual = *std::ranges::max_element(runs, {}, &Run::size).*field;
    py::list one;
    one.append(uint32_t{usual});
    const auto size = static_cast<Py_ssize_t>(state.row.size());
    py::list list = owned(PySequence_Repeat(one.ptr(), size));
    size_t start = 0;
    for (const Run& run : runs) {
        const py::int_ number(uint32_t{run.*field});
        for (size_t step = 0; run.*field != usual && step < run.size; ++step)
            list[start + step] = number;
        start += run.size;
    }
    hide_from_collector(list);
    return list;
}

py::object ids_of(const EncodingState& state) {
    Buffer<TokenId> ids;
    TokenId* end = ids.room(state.row.size());
    for (const Run& run : state.row.runs) {
        const TokenId* const first = run.tokens->ids().data() + run.first;
        end = run.repeats ? std::fill_n(end, run.size, *first) : std::copy_n(first, run.size, end);
    }
    ids.set_end(end);
    return state.engine ? state.engine->engine->to_list(ids.view()) : ListMaker(0)(ids.view());
}

py::object names_of(const EncodingState& state) {
    return column(state.row,
                  [](const Run& run, size_t index) { return py::str(run.tokens->name(index)); });
}

// One token's end is often the next one's start, and then they share an int.
py::object offsets_of(const EncodingState& state) {
    size_t last_end = 0;
    py::object last = py::int_(0);
    return column(state.row, [&](const Run& run, size_t index) {
        const Range span = run.tokens->span(index);
        py::object begin = span.begin == last_end ? last : py::int_(span.begin);
        last_end = span.end;
        last = py::int_(last_end);
        py::object pair = owned(PyTuple_Pack(2, begin.ptr(), last.ptr()));
        PyObject_GC_UnTrack(pair.ptr());
        return pair;
    });
}

py::object words_of(const EncodingState& state) {
    return column(state.row,
                  [](const Run& run, size_t index) { return py::cast(run.tokens->word(index)); });
}

size_t count_sequences(const Encoding& row) { return std::max<size_t>(row.sequences.size(), 1); }

py::object sequence_ids_of(const EncodingState& state) {
    std::vector<Range> ranges(count_sequences(state.row));
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = state.row.range_of_sequence(i);
    size_t next = 0;
    return column(state.row, [&](const Run&, size_t) -> py::object {
        const size_t at = next++;
        for (size_t i = ranges.size(); i-- > 0;) {
            if (at >= ranges[i].begin && at < ranges[i].end) return py::int_(i);
        }
        return py::none();
    });
}

std::vector<PyEncoding> overflow_of(const EncodingState& state) {
    std::vector<PyEncoding> rows;
    for (const Encoding& row : state.whole().overflowing)
        rows.push_back(PyEncoding::of(row, state.engine));
    return rows;
}

PyEncoding merge(const py::sequence& encodings, bool growing_offsets) {
    Encoding merged;
    for (const py::handle each : py::tuple(encodings))
        merged.append(PyEncoding::state_of(each)->whole(), growing_offsets);
    return PyEncoding::of(std::move(merged), nullptr);
}

std::optional<Bounds> to_pair(std::optional<Range> range) {
    return range ? std::optional(Bounds{range->begin, range->end}) : std::nullopt;
}

py::tuple to_pickle(const py::object& self) {
    const State state = PyEncoding::state_of(self);
    std::map<size_t, Bounds> sequences;
    for (const auto& [number, range] : state->row.sequences)
        sequences[number] = {range.begin, range.end};
    return py::make_tuple(kPickleVersion, ids_of(*state), names_of(*state), offsets_of(*state),
                          words_of(*state), flag_column(*state, &Run::type_id),
                          flag_column(*state, &Run::is_special),
                          flag_column(*state, &Run::is_attended), sequences, overflow_of(*state));
}

// Implements __reduce__. The default would abort the process under pickle's two oldest protocols.
py::tuple reduce(const py::object& self) {
    return py::make_tuple(py::module_::import("copyreg").attr("__newobj__"),
                          py::make_tuple(py::type::of(self)), to_pickle(self));
}

PyEncoding from_pickle(const py::tuple& saved) {
    using Numbers = std::vector<uint32_t>;
    if (saved.size() != 10 || saved[0].cast<int>() != kPickleVersion)
        throw InputError("this Encoding was pickled by a later tokmill; upgrade to load it");
    TokenColumns columns{saved[1].cast<Numbers>(), saved[2].cast<std::vector<std::string>>()};
    for (const auto& [begin, end] : saved[3].cast<std::vector<Bounds>>())
        columns.spans.push_back({begin, end});
    columns.words = saved[4].cast<std::vector<std::optional<uint32_t>>>();
    const SharedTokens tokens = listed_tokens(std::move(columns));
    const auto types = saved[5].cast<Numbers>(), specials = saved[6].cast<Numbers>(),
               attended = saved[7].cast<Numbers>();

    Encoding encoding;
    for (size_t i = 0; i < tokens->ids().size(); ++i) {
        const Run next{tokens, i, 1, types.at(i), specials.at(i) != 0, attended.at(i) != 0};
        const bool continues = i > 0 && types[i] == types[i - 1] &&
                               specials[i] == specials[i - 1] && attended[i] == attended[i - 1];
        if (continues) {
            ++encoding.runs.back().size;
        } else {
            encoding.runs.push_back(next);
        }
    }
    for (const auto& [number, range] : saved[8].cast<std::map<size_t, Bounds>>())
        encoding.sequences[number] = {range.first, range.second};
    for (const py::handle row : saved[9])
        encoding.overflowing.push_back(PyEncoding::state_of(row)->whole());
    return PyEncoding::of(std::move(encoding), nullptr);
}

void bind_columns(py::class_<PyEncoding>& encoding_class) {
    const auto add = [&](const char* name, auto get) {
        encoding_class.def_property_readonly(
            name, [get](py::handle self) { return get(*PyEncoding::state_of(self)); });
    };
    const auto add_flags = [&](const char* name, auto field) {
        add(name, [field](const EncodingState& state) { return flag_column(state, field); });
    };
    add("ids", ids_of);
    add("tokens", names_of);
    add("offsets", offsets_of);
    add("word_ids", words_of);
    add("sequence_ids", sequence_ids_of);
    add("overflowing", overflow_of);
    add("n_sequences", [](const EncodingState& state) { return count_sequences(state.row); });
    add("words", [](const EncodingState& state) {
        if (PyErr_WarnEx(PyExc_DeprecationWarning, "use Encoding.word_ids, not words", 1) != 0)
            throw py::error_already_set();
        return words_of(state);
    });
    add_flags("type_ids", &Run::type_id);
    add_flags("special_tokens_mask", &Run::is_special);
    add_flags("attention_mask", &Run::is_attended);
}

void bind_look_ups(py::class_<PyEncoding>& encoding_class) {
    const auto add_of_token = [&](const char* name, auto find) {
        const auto call = [find](py::handle self, py::handle token) {
            return find(PyEncoding::state_of(self)->row, read_size(token));
        };
        encoding_class.def(name, call, "token_index"_a);
    };
    add_of_token("token_to_sequence", std::mem_fn(&Encoding::token_to_sequence));
    add_of_token("token_to_word", std::mem_fn(&Encoding::token_to_word));
    add_of_token("token_to_chars", [](const Encoding& row, size_t token) {
        return to_pair(row.token_to_chars(token));
    });

    const auto add_in_sequence = [&](const char* name, const py::arg& place, auto find) {
        const auto call = [find](py::handle self, py::handle at, py::handle sequence) {
            return find(PyEncoding::state_of(self)->row, read_size(at), read_size(sequence));
        };
        encoding_class.def(name, call, place, "sequence_index"_a = 0);
    };
    add_in_sequence("word_to_tokens", "word_index"_a, [](const Encoding& row, auto... where) {
        return to_pair(row.word_to_tokens(where...));
    });
    add_in_sequence("word_to_chars", "word_index"_a, [](const Encoding& row, auto... where) {
        return to_pair(row.word_to_chars(where...));
    });
    add_in_sequence("char_to_token", "char_pos"_a, std::mem_fn(&Encoding::char_to_token));
    add_in_sequence("char_to_word", "char_pos"_a, [](const Encoding& row, auto... where) {
        const std::optional<size_t> token = row.char_to_token(where...);
        return token ? row.token_to_word(*token) : std::nullopt;
    });
}

void pad(py::handle self, py::handle length, std::string_view direction, py::handle pad_id,
         py::handle pad_type_id, std::string pad_token) {
    const PadToken pad_with = make_pad_token(pad_id, pad_type_id, std::move(pad_token), direction);
    change_encoding(self, [&](Encoding& encoding) { encoding.pad(read_size(length), pad_with); });
}

void truncate(py::handle self, py::handle max_length, py::handle stride,
              std::string_view direction) {
    if (direction != "left" && direction != "right")
        throw InputError("Invalid truncation direction value : " + std::string(direction));
    change_encoding(self, [&](Encoding& encoding) {
        encoding.truncate(read_size(max_length), read_size(stride), side_named(direction),
                          /*keeps_overflow=*/true);
    });
}

void set_sequence_id(py::handle self, py::handle number) {
    change_encoding(self, [&](Encoding& encoding) { encoding.set_sequence(read_size(number)); });
}

size_t length_of(py::handle self) { return PyEncoding::state_of(self)->row.size(); }

std::string describe(py::handle self) {
    return "Encoding(num_tokens=" + std::to_string(length_of(self)) +
           ", attributes=[ids, type_ids, tokens, offsets, attention_mask, special_tokens_mask, "
           "overflowing])";
}

}  // namespace

State PyEncoding::state_of(py::handle object) {
    const py::scoped_critical_section lock(object);
    // __new__ alone leaves an object with nothing in it.
    if (py::isinstance<PyEncoding>(object) && py::detail::is_holder_constructed(object.ptr()))
        return object.cast<const PyEncoding&>().state;
    throw py::type_error(std::string("expected an Encoding of tokmill, not ") +
                         Py_TYPE(object.ptr())->tp_name);
}

size_t read_size(py::handle number) {
    const size_t size = PyLong_AsSize_t(owned(PyNumber_Index(number.ptr())).ptr());
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    return size;
}

Side side_named(std::string_view direction) {
    if (direction == "right") return Side::kRight;
    if (direction == "left") return Side::kLeft;
    throw InputError("Unknown `direction`: `" + std::string(direction) +
                     "`. Use one of `left` or `right`");
}

PadToken make_pad_token(py::handle pad_id, py::handle pad_type_id, std::string pad_token,
                        std::string_view direction) {
    return {listed_tokens({{read_id(pad_id)}, {std::move(pad_token)}}), read_id(pad_type_id),
            side_named(direction)};
}

void bind_encodings(py::module_& module) {
    py::class_<PyEncoding> encoding_class(
        module, "Encoding", py::is_final(),
        "One row of a model's input, with where each token lies.");
    encoding_class.attr("__module__") = "tokmill.tokenizers";  // pickles store this name
    bind_columns(encoding_class);
    bind_look_ups(encoding_class);
    encoding_class.def(py::init([] { return PyEncoding::of(Encoding(), nullptr); }))
        .def(py::pickle(&to_pickle, &from_pickle))
        .def("__reduce__", reduce)
        .def("__len__", length_of)
        .def("__repr__", describe)
        .def_static("merge", merge, "encodings"_a, "growing_offsets"_a = true)
        .def("set_sequence_id", set_sequence_id, "sequence_id"_a)
        .def("truncate", truncate, "max_length"_a, "stride"_a = 0, "direction"_a = "right")
        .def("pad", pad, "length"_a, "direction"_a = "right", "pad_id"_a = 0, "pad_type_id"_a = 0,
             "pad_token"_a = "[PAD]");
}

}  // namespace tokmill
