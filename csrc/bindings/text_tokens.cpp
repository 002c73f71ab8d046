#include "bindings/text_tokens.h"

#include "unicode/byte_alphabet.h"

namespace tokmill {
namespace {

bool is_valid_str(py::handle object) {
    return PyUnicode_Check(object.ptr()) && !text_of_str(object.ptr()).has_surrogates();
}

std::string name_for(std::string_view text, const NameFormat& name_format) {
    std::string name;
    for (const char byte : text) {
        if (name_format.is_byte_level) {
            name += to_utf8(kCharOfByte[static_cast<uint8_t>(byte)]);
        } else if (byte == ' ') {
            name += to_utf8(name_format.space_symbol);
        } else {
            name += byte;
        }
    }
    return name;
}

NameFormat name_format_of(const TokenSpan& span, TokenId id, const NamingEngine& engine) {
    if (!span.is_added) return engine.name_format;
    const auto symbol = engine.space_symbols_of_added.find(id);
    return {/*is_byte_level=*/false,
            symbol != engine.space_symbols_of_added.end() ? symbol->second : U' '};
}

}  // namespace

std::optional<Sequence> Sequence::of(py::handle object, bool is_split) {
    if (!is_split) {
        if (!is_valid_str(object)) return std::nullopt;
        return Sequence{py::reinterpret_borrow<py::object>(object), false};
    }
    const bool is_container = PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()) ||
                              py::getattr(object, "ndim", py::none()).equal(py::int_(1));
    if (!is_container) return std::nullopt;
    py::object words = owned(PySequence_Tuple(object.ptr()));
    for (const py::handle word : words) {
        if (!is_valid_str(word)) return std::nullopt;
    }
    return Sequence{std::move(words), true};
}

TextTokens::Details TextTokens::find_details() const {
    Details found;
    std::vector<std::string> texts;
    const Engine::Lease encoder(*engine_->engine);
    for (size_t word = 0, count = sequence_.size(); word < count; ++word) {
        const Text text = sequence_[word];
        const size_t first = found.spans.size();
        without_gil(
            [&](Interrupt& interrupt) {
                encoder->encode(text, *engine_->added_for_words, interrupt, found.spans, &texts);
            },
            text.length() >= kKeepGilBelow);
        for (size_t i = first; sequence_.is_split && i < found.spans.size(); ++i)
            found.spans[i].word = static_cast<uint32_t>(word);
    }
    found.ids.assign(encoder->ids.view().begin(), encoder->ids.view().end());
    if (found.ids.size() < ids_.size()) throw InputError("a text has fewer spans than ids");
    for (size_t i = 0, named = 0; named < texts.size(); ++i) {
        if (!found.spans[i].is_named_by_text) continue;
        found.names[i] =
            name_for(texts[named++], name_format_of(found.spans[i], found.ids[i], *engine_));
    }
    return found;
}

const TextTokens::Details& TextTokens::details() const {
    return details_.get([&] { return find_details(); });
}

Range TextTokens::span(size_t index) const {
    const TokenSpan& span = details().spans[index];
    return {span.begin, span.end};
}

std::optional<uint32_t> TextTokens::word(size_t index) const { return details().spans[index].word; }

std::string_view TextTokens::name(size_t index) const {
    const Details& found = details();
    if (found.spans[index].is_named_by_text) return found.names.at(index);
    return to_chars(engine_->names->at(ids_[index]));
}

SharedTokens TextTokens::completed() const {
    return std::make_shared<TextTokens>(engine_, sequence_, details().ids);
}

}  // namespace tokmill
