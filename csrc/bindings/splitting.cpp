// Texts, patterns and special tokens: what encoding and training both take.
#include <pybind11/stl.h>

#include "base/errors.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "corpus/json_lines.h"
#include "split/splitter.h"

namespace tokmill {
namespace {

Texts texts_of_objects(const py::object& iterable, bool allow_bytes) {
    Texts texts{.items = {}, .objects = owned(PySequence_Tuple(iterable.ptr())), .buffer = {}};
    for (const py::handle item : texts.objects) {
        texts.items.push_back(allow_bytes ? text_of(item) : text_of_str(item.ptr()));
    }
    return texts;
}

Texts texts_of_buffer(const py::object& data, const Int64Array& offsets) {
    Texts texts{.items = {}, .objects = {}, .buffer = std::make_unique<HeldBuffer>(data)};
    const Bytes bytes = texts.buffer->bytes();
    const std::span<const int64_t> bounds = span_of(offsets);
    for (size_t i = 1; i < bounds.size(); ++i) {
        const auto begin = static_cast<size_t>(bounds[i - 1]), end = static_cast<size_t>(bounds[i]);
        if (begin > end || end > bytes.size())
            throw InputError("document offsets are out of order or range");
        texts.items.emplace_back(bytes.subspan(begin, end - begin));
    }
    return texts;
}

// `find_spans` takes a str, in which bytes that are not UTF-8 are lone surrogates, and returns the
// start and end of each piece in one flat list.
ForeignSplit split_in_python(py::function find_spans) {
    return [find_spans = std::move(find_spans)](Bytes text, std::vector<Range>& pieces) {
        const auto spans = with_gil([&] {
            const std::string_view chars = to_chars(text);
            const py::object str =
                owned(PyUnicode_DecodeUTF8(chars.data(), std::ssize(chars), "surrogateescape"));
            return find_spans(str).cast<std::vector<size_t>>();
        });
        size_t chars = 0, bytes = 0;
        const auto advance_to = [&](size_t position) {
            for (; chars < position && bytes < text.size(); ++chars)
                bytes += decode_utf8(text, bytes).size;
            return bytes;
        };
        for (size_t i = 0; i + 1 < spans.size(); i += 2) {
            const size_t begin = advance_to(spans[i]), end = advance_to(spans[i + 1]);
            if (end > begin) pieces.push_back({begin, end});
        }
    };
}

Pattern make_pattern(const std::string& family, uint8_t max_digits, bool whole_trailing_space,
                     const std::optional<py::function>& find_spans, bool nfc, bool prefix_space) {
    const Grammar grammar{family == "o200k"    ? Grammar::kO200k
                          : family == "cl100k" ? Grammar::kCl100k
                                               : Grammar::kGpt2,
                          std::clamp<uint8_t>(max_digits, family == "gpt2" ? 0 : 1, 3),
                          whole_trailing_space};
    return {grammar, find_spans ? split_in_python(*find_spans) : nullptr, nfc, prefix_space};
}

using SpecialList = std::vector<std::tuple<std::string, TokenId, bool, bool>>;

SpecialSet make_set(const SpecialList& list) {
    std::vector<Special> specials;
    for (const auto& [text, id, left, right] : list) specials.push_back({text, id, left, right});
    return SpecialSet(std::move(specials));
}

struct PieceLister final : PieceSink {
    void add_pieces(const uint8_t* text, std::span<const uint32_t> bounds) override {
        for (size_t i = 1; i < bounds.size(); ++i)
            pieces.append(to_python({text + bounds[i - 1], text + bounds[i]}));
    }
    void add_special(const uint8_t*, TokenId id) override { pieces.append(id); }

    py::list pieces;
};

py::list list_pieces(const Pattern& pattern, const py::object& text, const SpecialRules& specials) {
    PieceLister lister;
    Interrupt interrupt(raise_pending_signal);
    Splitter(pattern, nullptr).split(text_of(text), specials, lister, interrupt);
    return lister.pieces;
}

size_t find_last_cut(const Pattern& pattern, const py::object& data, const SpecialRules& specials) {
    const HeldBuffer buffer(data);
    return without_gil([&](Interrupt& interrupt) {
        return CutFinder(pattern, specials, interrupt).last(Text(buffer.bytes()));
    });
}

py::tuple extract_json_field(const py::object& data, const std::string& field) {
    const HeldBuffer lines(data);
    FieldTexts texts = without_gil([&](Interrupt&) { return extract_field(lines.bytes(), field); },
                                   lines.bytes().size() > 4096);
    const Bytes bytes = texts.bytes.view();
    return py::make_tuple(
        array_owning(std::move(texts.bytes), bytes.data(), bytes.size(), py::dtype::of<uint8_t>()),
        copy_to_array(texts.offsets), texts.consumed, texts.lines);
}

}  // namespace

void bind_splitting(py::module_& module) {
    py::class_<Texts>(module, "Texts")
        .def_static("of_objects", texts_of_objects)
        .def_static("of_buffer", texts_of_buffer);
    py::class_<SpecialRules>(module, "SpecialRules")
        .def(py::init([](const SpecialList& allowed, const SpecialList& after_normalizing,
                         const SpecialList& disallowed) {
            return SpecialRules{make_set(allowed), make_set(after_normalizing),
                                make_set(disallowed)};
        }));
    py::class_<Pattern>(module, "Pattern")
        .def(py::init(&make_pattern))
        .def("pieces", list_pieces)
        .def("last_cut", find_last_cut);
    module.def("extract_json_field", extract_json_field);
    module.def("valid_utf8_prefix", [](const py::object& data) {
        const HeldBuffer buffer(data);
        return without_gil([&](Interrupt&) { return valid_utf8_prefix(buffer.bytes()); },
                           buffer.bytes().size() > 1 << 16);
    });
}

}  // namespace tokmill
