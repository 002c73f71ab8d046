// Stages, pipelines and added tokens: what encoding and training both take.
#include <pybind11/stl.h>

#include "bindings/gil.h"
#include "bindings/texts.h"
#include "normalize/nfc.h"
#include "normalize/prepend.h"
#include "normalize/replace.h"
#include "normalize/sentencepiece.h"
#include "pretokenize/metaspace.h"
#include "split/splitter.h"

namespace tokmill {
namespace {

template <class Kind, class... Base>
using StageClass = py::class_<Kind, Base..., std::shared_ptr<Kind>>;

struct PieceLister final : PieceSink {
    void add_pieces(const PieceList& list) override {
        for (size_t i = 0; i < list.count; ++i) pieces.append(to_python(list[i]));
    }
    void add_token(Bytes, TokenId id) override { pieces.append(id); }

    py::list pieces;
};

py::list list_pieces(const Pipeline& pipeline, const py::object& text, const AddedTokens& added,
                     bool starts_document) {
    PieceLister lister;
    Interrupt interrupt(raise_pending_signal);
    Splitter(pipeline).split({text_of(text), starts_document}, added, lister, interrupt);
    return lister.pieces;
}

py::bytes normalize(const Pipeline& pipeline, const py::object& text, bool starts_stretch) {
    TextVersions versions;
    const Follows follows = starts_stretch ? Follows::kNothing : Follows::kCut;
    return to_python(pipeline.normalize(versions.load(text_of(text)), follows, versions));
}

size_t find_last_cut(const Pipeline& pipeline, const py::object& data, const AddedTokens& added,
                     size_t at_most) {
    const HeldBuffer buffer(data);
    return without_gil([&](Interrupt& interrupt) {
        return CutFinder(pipeline, added, interrupt).last(Text(buffer.bytes()), at_most);
    });
}

void bind_added_tokens(py::module_& module) {
    using List = std::vector<AddedToken>;
    py::class_<AddedToken>(module, "AddedToken")
        .def(py::init<std::string, TokenId, bool, bool, bool>(), "text"_a, "id"_a,
             "lstrip"_a = false, "rstrip"_a = false, "spares_spaces"_a = false);
    py::class_<AddedTokenSet>(module, "AddedTokenSet")
        .def(py::init<List>(), "tokens"_a)
        .def(
            "used_as",
            [](const AddedTokenSet& set, const py::object& uses) {
                return set.used_as(HeldBuffer(uses).bytes());
            },
            "uses"_a);
    py::implicitly_convertible<py::list, AddedTokenSet>();
    py::class_<AddedTokens>(module, "AddedTokens")
        .def(py::init<AddedTokenSet, AddedTokenSet, AddedTokenSet, AddedTokenSet>(), "allowed"_a,
             "allowed_after_normalizing"_a = AddedTokenSet(), "disallowed"_a = AddedTokenSet(),
             "unprefixed"_a = AddedTokenSet());
}

void bind_normalizers(py::module_& module) {
    const StageClass<Normalizer> normalizer(module, "Normalizer");
    StageClass<Nfc, Normalizer>(module, "Nfc").def(py::init<>());
    StageClass<Prepend, Normalizer>(module, "Prepend").def(py::init<std::string>(), "prefix"_a);
    StageClass<Replace, Normalizer>(module, "Replace")
        .def(py::init<std::string, std::string>(), "old"_a, "new"_a);
    StageClass<SentencePieceRules, Normalizer>(module, "SentencePieceRules")
        .def(py::init([](const py::bytes& char_map, std::vector<std::string> kept,
                         bool dummy_prefix, bool squeezes_spaces) {
                 return SentencePieceRules(bytes_of(char_map),
                                           {std::move(kept), dummy_prefix, squeezes_spaces});
             }),
             "char_map"_a, "kept"_a, "dummy_prefix"_a, "squeezes_spaces"_a);
    StageClass<TrimEnd, Normalizer>(module, "TrimEnd").def(py::init<>());
}

void bind_metaspace(py::module_& module) {
    py::enum_<Metaspace::Prefix>(module, "Prefix")
        .value("EACH_PIECE", Metaspace::kEachPiece)
        .value("FIRST_OF_DOCUMENT", Metaspace::kFirstOfDocument)
        .value("NO_PIECE", Metaspace::kNoPiece);
    StageClass<Metaspace, PreTokenizer>(module, "Metaspace")
        .def(py::init([](char32_t mark, Metaspace::Prefix prefix, bool splits, bool is_first) {
                 return Metaspace({mark, prefix, splits, is_first});
             }),
             "mark"_a, "prefix"_a, "splits"_a, "is_first"_a);
}

}  // namespace

void bind_stages(py::module_& module) {
    bind_normalizers(module);
    const StageClass<PreTokenizer> pre_tokenizer(module, "PreTokenizer");
    bind_metaspace(module);
    bind_added_tokens(module);
    py::class_<Pipeline>(module, "Pipeline")
        .def(py::init<Pipeline::Normalizers, Pipeline::PreTokenizers>(), "normalizers"_a,
             "pre_tokenizers"_a)
        .def("normalize", normalize, "text"_a, "starts_stretch"_a)
        .def("pieces", list_pieces, "text"_a, "added"_a, "starts_document"_a = true)
        .def("last_cut", find_last_cut, "data"_a, "added"_a, "at_most"_a = SIZE_MAX);
}

}  // namespace tokmill
