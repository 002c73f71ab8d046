// Stages, pipelines and added tokens: what encoding and training both take.
#include <pybind11/stl.h>

#include "bindings/gil.h"
#include "bindings/texts.h"
#include "normalize/bert.h"
#include "normalize/precompiled.h"
#include "normalize/prepend.h"
#include "normalize/replace.h"
#include "normalize/sentencepiece.h"
#include "normalize/strip.h"
#include "pretokenize/metaspace.h"
#include "pretokenize/scripts.h"
#include "pretokenize/words.h"
#include "split/splitter.h"

namespace tokmill {
namespace {

template <class Kind, class... Base>
using StageClass = py::class_<Kind, Base..., std::shared_ptr<Kind>>;

// A sink that collects pieces and added tokens' ids in a Python list.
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

py::bytes normalize(const Pipeline& pipeline, const py::object& text, bool starts_segment) {
    TextVersions versions;
    const Follows follows = starts_segment ? Follows::kNothing : Follows::kCut;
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
        .def(py::init<std::string, TokenId, bool, bool, bool, bool, std::string>(), "text"_a,
             "id"_a, "lstrip"_a = false, "rstrip"_a = false, "spares_spaces"_a = false,
             "single_word"_a = false, "original_text"_a = "");
    py::class_<AddedTokenSet>(module, "AddedTokenSet")
        .def(py::init<List>(), "tokens"_a)
        .def(
            "with_actions",
            [](const AddedTokenSet& set, const py::object& actions) {
                return set.with_actions(HeldBuffer(actions).bytes());
            },
            "actions"_a);
    py::implicitly_convertible<py::list, AddedTokenSet>();
    py::class_<AddedTokens>(module, "AddedTokens")
        .def(py::init<AddedTokenSet, AddedTokenSet, AddedTokenSet, AddedTokenSet>(), "allowed"_a,
             "allowed_after_normalizing"_a = AddedTokenSet(), "disallowed"_a = AddedTokenSet(),
             "unprefixed"_a = AddedTokenSet());
}

void bind_normalizers(py::module_& module) {
    const StageClass<Normalizer> normalizer(module, "Normalizer");
    StageClass<UnicodeForm, Normalizer>(module, "UnicodeForm")
        .def(py::init([](bool composes, bool for_compatibility) {
                 return UnicodeForm({composes, for_compatibility});
             }),
             "composes"_a, "for_compatibility"_a);
    StageClass<EachChar, Normalizer>(module, "EachChar")
        .def_static("lowercase", [] { return std::make_shared<EachChar>(lower_cased); })
        .def_static("strip_accents", [] { return std::make_shared<EachChar>(without_accent); })
        .def_static("nmt", [] { return std::make_shared<EachChar>(cleaned_for_nmt); })
        .def_static("printable_bytes",
                    [] { return std::make_shared<EachChar>(as_printable_bytes, 2); });
    StageClass<BertNormalizer, Normalizer>(module, "BertNormalizer")
        .def(py::init([](bool cleans, bool spaces_cjk, bool strips_accents, bool lowercases) {
                 return std::make_shared<BertNormalizer>(
                     BertNormalizer::Options{cleans, spaces_cjk, strips_accents, lowercases});
             }),
             "cleans"_a, "spaces_cjk"_a, "strips_accents"_a, "lowercases"_a);
    StageClass<Precompiled, Normalizer>(module, "Precompiled")
        .def(py::init([](const py::bytes& char_map) {
                 return std::make_shared<Precompiled>(bytes_of(char_map));
             }),
             "char_map"_a);
    StageClass<Strip, Normalizer>(module, "StripSpace")
        .def(py::init<bool, bool>(), "left"_a, "right"_a);
    StageClass<ReplaceMatches, Normalizer>(module, "ReplaceMatches")
        .def(py::init<std::shared_ptr<const RegexSplit>, CharSet, std::string>(), "finder"_a,
             "matched"_a, "new"_a);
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

void bind_pre_tokenizers(py::module_& module) {
    StageClass<WordSplit, PreTokenizer>(module, "WordSplit")
        .def(py::init<bool>(), "isolates_punctuation"_a);
    StageClass<SpacedWords, PreTokenizer>(module, "SpacedWords")
        .def(py::init<char32_t>(), "space_symbol"_a);
    StageClass<ScriptSplit, PreTokenizer>(module, "ScriptSplit")
        .def(py::init<char32_t>(), "space_as"_a);
    py::enum_<Metaspace::Prefix>(module, "Prefix")
        .value("EACH_PIECE", Metaspace::kEachPiece)
        .value("FIRST_OF_DOCUMENT", Metaspace::kFirstOfDocument)
        .value("NO_PIECE", Metaspace::kNoPiece);
    StageClass<Metaspace, PreTokenizer>(module, "Metaspace")
        .def(py::init(
                 [](char32_t space_symbol, Metaspace::Prefix prefix, bool splits, bool is_first) {
                     return Metaspace({space_symbol, prefix, splits, is_first});
                 }),
             "space_symbol"_a, "prefix"_a, "splits"_a, "is_first"_a);
}

}  // namespace

void bind_stages(py::module_& module) {
    bind_normalizers(module);
    const StageClass<PreTokenizer> pre_tokenizer(module, "PreTokenizer");
    bind_pre_tokenizers(module);
    bind_added_tokens(module);
    py::class_<Pipeline>(module, "Pipeline")
        .def(py::init<Pipeline::Normalizers, Pipeline::PreTokenizers>(), "normalizers"_a,
             "pre_tokenizers"_a)
        .def("normalize", normalize, "text"_a, "starts_segment"_a)
        .def("pieces", list_pieces, "text"_a, "added"_a, "starts_document"_a = true)
        .def("last_cut", find_last_cut, "data"_a, "added"_a, "at_most"_a = SIZE_MAX);
}

}  // namespace tokmill
