// From texts, pairs or words to tokenizers' Encodings.
#include <pybind11/stl.h>

#include "bindings/encodings.h"
#include "layout/layout.h"

namespace tokmill {
namespace {

using SharedEngine = std::shared_ptr<NamingEngine>;
using SharedLayout = std::shared_ptr<Layout>;

// One input to encode: a sequence, or a pair of them.
struct Input {
    Sequence first;
    std::optional<Sequence> second;
};

Sequence read_sequence(py::handle object, bool is_split) {
    if (auto sequence = Sequence::of(object, is_split)) return std::move(*sequence);
    throw py::type_error(is_split ? "PreTokenizedInputSequence must be Union[List[str], Tuple[str]]"
                                  : "TextInputSequence must be str");
}

Input read_input(py::handle object, bool is_split) {
    if (auto sequence = Sequence::of(object, is_split)) return {std::move(*sequence), {}};
    if (!PyUnicode_Check(object.ptr()) && PySequence_Check(object.ptr()) != 0) {
        const py::tuple both = owned(PySequence_Tuple(object.ptr()));
        if (both.size() == 2)
            return {read_sequence(both[0], is_split), read_sequence(both[1], is_split)};
    }
    throw py::type_error(is_split
                             ? "PreTokenizedEncodeInput must be Union[PreTokenizedInputSequence, "
                               "Tuple[PreTokenizedInputSequence, PreTokenizedInputSequence]]"
                             : "TextEncodeInput must be Union[TextInputSequence, "
                               "Tuple[InputSequence, InputSequence]]");
}

// The inputs of a row, kept so that it can be rebuilt with its overflowing rows.
struct RowSource {
    Encoding make(bool keeps_overflow) const {
        const SharedTokens text = keeps_overflow && cut_short ? cut_short->completed() : first;
        std::optional<Encoding> other;
        if (second) other = Encoding::of(second, second_type);
        return layout->join(Encoding::of(text, 0), std::move(other), adds_special_tokens,
                            keeps_overflow);
    }

    SharedLayout layout;
    bool adds_special_tokens;
    SharedTokens first = {}, second = {};
    const TextTokens* cut_short = nullptr;  // `first`, if it may lack its last ids
    uint32_t second_type = 1;
};

PyEncoding finish(Encoding row, RowSource source, size_t longest, const SharedEngine& engine) {
    source.layout->pad(row, longest);
    if (!source.layout->truncation) return PyEncoding::of(std::move(row), engine);
    return PyEncoding::of(std::move(row), engine, [source = std::move(source), longest] {
        Encoding whole = source.make(/*keeps_overflow=*/true);
        source.layout->pad(whole, longest);
        return whole;
    });
}

// With `ids_only`, as in tokenizers' encode_batch_fast, a text's tokens have no names, spans or
// words.
std::vector<PyEncoding> encode_inputs(const SharedEngine& engine, const SharedLayout& layout,
                                      const std::vector<Input>& inputs, bool adds_special_tokens,
                                      bool ids_only) {
    Texts texts;
    bool are_lone_texts = true;
    const auto add_texts = [&](const Sequence& sequence) {
        for (size_t i = 0, size = sequence.size(); i < size; ++i)
            texts.items.push_back(sequence[i]);
    };
    for (const Input& input : inputs) {
        add_texts(input.first);
        if (input.second) add_texts(*input.second);
        are_lone_texts &= !input.second && !input.first.is_split;
    }
    BatchOptions options{.threads = 0};
    // The rest of a text is encoded later, if at all, when it is too late to refuse it.
    if (are_lone_texts && !ids_only && engine->takes_any_text)
        options.max_ids = layout->tokens_needed(adds_special_tokens);
    const FlatIds flat = encode_texts(*engine->engine, texts, *engine->added, options);

    size_t next_text = 0;
    const auto take_tokens = [&](const Sequence& sequence) -> SharedTokens {
        const TokenId* const begin = flat.ids.as<TokenId>() + flat.offsets[next_text];
        next_text += sequence.size();
        const std::span ids(begin, flat.ids.as<const TokenId>() + flat.offsets[next_text]);
        if (ids_only) return listed_tokens({{ids.begin(), ids.end()}, {}});
        return std::make_shared<TextTokens>(engine, sequence, ids);
    };
    std::vector<std::pair<Encoding, RowSource>> rows;
    rows.reserve(inputs.size());
    size_t longest = 0;
    for (const Input& input : inputs) {
        RowSource source{layout, adds_special_tokens, take_tokens(input.first)};
        if (input.second) source.second = take_tokens(*input.second);
        if (ids_only) source.second_type = 0;
        if (options.max_ids == source.first->ids().size())
            source.cut_short = dynamic_cast<const TextTokens*>(source.first.get());
        Encoding row = source.make(/*keeps_overflow=*/false);
        longest = std::max(longest, row.size());
        rows.emplace_back(std::move(row), std::move(source));
    }
    std::vector<PyEncoding> encodings;
    encodings.reserve(rows.size());
    for (auto& [row, source] : rows)
        encodings.push_back(finish(std::move(row), std::move(source), longest, engine));
    return encodings;
}

PyEncoding encode(const SharedEngine& engine, const SharedLayout& layout, py::handle first,
                  py::handle second, bool is_split, bool adds_special_tokens) {
    Input input{read_sequence(first, is_split), {}};
    if (!second.is_none()) input.second = read_sequence(second, is_split);
    if (is_split || input.second || input.first[0].length() >= kKeepGilBelow)
        return encode_inputs(engine, layout, {std::move(input)}, adds_special_tokens, false)[0];

    // For one short text, planning a batch would take most of the time.
    const Engine::Lease encoder(*engine->engine);
    Interrupt never;
    encoder->encode({input.first[0]}, *engine->added, never);
    RowSource source{
        layout, adds_special_tokens,
        std::make_shared<TextTokens>(engine, std::move(input.first), encoder->ids.view())};
    Encoding row = source.make(/*keeps_overflow=*/false);
    const size_t size = row.size();
    return finish(std::move(row), std::move(source), size, engine);
}

std::vector<PyEncoding> encode_many(const SharedEngine& engine, const SharedLayout& layout,
                                    py::handle objects, bool is_split, bool adds_special_tokens,
                                    bool ids_only) {
    if (PyUnicode_Check(objects.ptr()) || PySequence_Check(objects.ptr()) == 0) {
        throw py::type_error(std::string("a batch must be a sequence of inputs, not ") +
                             Py_TYPE(objects.ptr())->tp_name);
    }
    std::vector<Input> inputs;
    for (const py::handle object : owned(PySequence_Tuple(objects.ptr())))
        inputs.push_back(read_input(object, is_split));
    return encode_inputs(engine, layout, inputs, adds_special_tokens, ids_only);
}

PyEncoding post_process(const Layout& layout, py::handle first, py::handle second,
                        bool adds_special_tokens) {
    const PyEncoding::State state = PyEncoding::state_of(first);
    std::optional<Encoding> other;
    if (!second.is_none()) other = PyEncoding::state_of(second)->whole();
    Encoding row =
        layout.join(state->whole(), std::move(other), adds_special_tokens, /*keeps_overflow=*/true);
    layout.pad(row, row.size());
    return PyEncoding::of(std::move(row), state->engine);
}

SharedEngine make_naming_engine(const py::object& engine, const py::object& added,
                                const py::object& added_for_words, const py::object& names,
                                bool takes_any_text, bool is_byte_level, char32_t space_symbol,
                                std::unordered_map<TokenId, char32_t> space_symbols_of_added) {
    return std::make_shared<NamingEngine>(NamingEngine{
        py::make_tuple(engine, added, added_for_words, names), &engine.cast<PyEngine&>(),
        &added.cast<const AddedTokens&>(), &added_for_words.cast<const AddedTokens&>(),
        &names.cast<const TokenBytes&>(), takes_any_text, NameFormat{is_byte_level, space_symbol},
        std::move(space_symbols_of_added)});
}

// Wraps Processors so that pybind11 can bind it as a class.
struct ProcessorList {
    Processors processors;
};

using NamedId = std::pair<std::string, TokenId>;

SharedTokens token_of(NamedId token) {
    return listed_tokens({{token.second}, {std::move(token.first)}});
}

template <Processor::Kind kKind>
Processor make_enclosing(NamedId opening, NamedId closing, bool trims, bool spares_first_space) {
    return {kKind,
            trims,
            spares_first_space,
            token_of(std::move(opening)),
            token_of(std::move(closing)),
            {},
            {}};
}

void bind_processors(py::module_& module) {
    py::class_<Slot>(module, "Slot")
        .def_static(
            "of_text", [](size_t text, uint32_t type_id) { return Slot{nullptr, text, type_id}; },
            "text"_a, "type_id"_a)
        .def_static(
            "of_special",
            [](std::vector<TokenId> ids, std::vector<std::string> names, uint32_t type_id) {
                return Slot{listed_tokens({std::move(ids), std::move(names)}), 0, type_id};
            },
            "ids"_a, "names"_a, "type_id"_a);
    py::class_<Processor>(module, "Processor")
        .def_static(
            "byte_level",
            [](bool trims, bool spares_first_space) {
                return Processor{Processor::kByteLevel, trims, spares_first_space, {}, {}, {}, {}};
            },
            "trims_offsets"_a, "spares_first_space"_a)
        .def_static("bert", make_enclosing<Processor::kBert>, "cls"_a, "sep"_a,
                    "trims_offsets"_a = false, "spares_first_space"_a = false)
        .def_static("roberta", make_enclosing<Processor::kRoberta>, "cls"_a, "sep"_a,
                    "trims_offsets"_a, "spares_first_space"_a)
        .def_static(
            "template",
            [](std::vector<Slot> single, std::vector<Slot> pair) {
                return Processor{Processor::kTemplate, false,          false, {}, {},
                                 std::move(single),    std::move(pair)};
            },
            "single"_a, "pair"_a);
    py::class_<ProcessorList>(module, "Processors")
        .def(py::init([](std::optional<std::vector<Processor>> steps) {
                 if (!steps) return ProcessorList{};
                 return ProcessorList{std::make_shared<std::vector<Processor>>(std::move(*steps))};
             }),
             "steps"_a)
        .def(
            "count_special_tokens",
            [](const ProcessorList& list, bool is_pair) {
                return count_special_tokens(list.processors, is_pair);
            },
            "is_pair"_a);
}

Truncation make_truncation(py::handle max_length, py::handle stride, std::string_view strategy,
                           std::string_view direction) {
    constexpr std::array<std::string_view, 3> kNames{"longest_first", "only_first", "only_second"};
    const auto number = static_cast<size_t>(std::ranges::find(kNames, strategy) - kNames.begin());
    if (number == kNames.size()) {
        throw InputError("Unknown `strategy`: `" + std::string(strategy) +
                         "`. Use one of `longest_first`, `only_first`, or `only_second`");
    }
    return {read_size(max_length), read_size(stride), static_cast<Truncation::Strategy>(number),
            side_named(direction)};
}

Padding make_padding(py::handle length, py::handle multiple, py::handle pad_id,
                     std::string pad_token, py::handle pad_type_id, std::string_view direction) {
    return {length.is_none() ? std::nullopt : std::optional(read_size(length)),
            multiple.is_none() ? 0 : read_size(multiple),
            make_pad_token(pad_id, pad_type_id, std::move(pad_token), direction)};
}

}  // namespace

void bind_layouts(py::module_& module) {
    bind_encodings(module);
    bind_processors(module);
    py::class_<Truncation>(module, "Truncation")
        .def(py::init(&make_truncation), "max_length"_a, "stride"_a, "strategy"_a, "direction"_a);
    py::class_<Padding>(module, "Padding")
        .def(py::init(&make_padding), "length"_a, "pad_to_multiple_of"_a, "pad_id"_a, "pad_token"_a,
             "pad_type_id"_a, "direction"_a);
    py::class_<Layout, SharedLayout>(module, "Layout")
        .def(py::init([](const ProcessorList& list, std::optional<Truncation> truncation,
                         std::optional<Padding> padding) {
                 return Layout{list.processors, truncation, std::move(padding)};
             }),
             "processors"_a, "truncation"_a = py::none(), "padding"_a = py::none())
        .def("post_process", post_process, "first"_a, "second"_a, "add_special_tokens"_a);
    py::class_<NamingEngine, SharedEngine>(module, "NamingEngine")
        .def(py::init(&make_naming_engine), "engine"_a, "added"_a, "added_for_words"_a, "names"_a,
             "takes_any_text"_a, "is_byte_level"_a, "space_symbol"_a, "space_symbols_of_added"_a)
        .def("encode", encode, py::arg("layout").none(false), "first"_a, "second"_a, "is_split"_a,
             "add_special_tokens"_a)
        .def("encode_batch", encode_many, py::arg("layout").none(false), "inputs"_a, "is_split"_a,
             "add_special_tokens"_a, "ids_only"_a = false);
}

}  // namespace tokmill
