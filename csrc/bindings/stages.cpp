// Stages, pipelines and added tokens: what encoding and training both take.
#include <pybind11/stl.h>

#include "bindings/gil.h"
#include "bindings/texts.h"
#include "normalize/nfc.h"
#include "pretokenize/prefix_space.h"
#include "split/splitter.h"

namespace tokmill {
namespace {

template <class Kind, class... Base>
using StageClass = py::class_<Kind, Base..., std::shared_ptr<Kind>>;

struct PieceLister final : PieceSink {
    void add_pieces(const PieceList& list) override {
        for (size_t i = 0; i < list.count; ++i) pieces.append(to_python(list[i]));
    }
    void add_token(const uint8_t*, TokenId id) override { pieces.append(id); }

    py::list pieces;
};

py::list list_pieces(const Pipeline& pipeline, const py::object& text, const AddedTokens& added,
                     bool starts_document) {
    PieceLister lister;
    Interrupt interrupt(raise_pending_signal);
    Splitter(pipeline).split({text_of(text), starts_document}, added, lister, interrupt);
    return lister.pieces;
}

size_t find_last_cut(const Pipeline& pipeline, const py::object& data, const AddedTokens& added) {
    const HeldBuffer buffer(data);
    return without_gil([&](Interrupt& interrupt) {
        return CutFinder(pipeline, added, interrupt).last(Text(buffer.bytes()));
    });
}

void bind_added_tokens(py::module_& module) {
    using List = std::vector<AddedToken>;
    py::class_<AddedToken>(module, "AddedToken")
        .def(py::init<std::string, TokenId, bool, bool>(), "text"_a, "id"_a, "lstrip"_a = false,
             "rstrip"_a = false);
    py::class_<AddedTokens>(module, "AddedTokens")
        .def(py::init([](List allowed, List after_normalizing, List disallowed) {
                 return AddedTokens{AddedTokenSet(std::move(allowed)),
                                    AddedTokenSet(std::move(after_normalizing)),
                                    AddedTokenSet(std::move(disallowed))};
             }),
             "allowed"_a, "allowed_after_normalizing"_a = List(), "disallowed"_a = List());
}

}  // namespace

void bind_stages(py::module_& module) {
    const StageClass<Normalizer> normalizer(module, "Normalizer");
    StageClass<Nfc, Normalizer>(module, "Nfc").def(py::init<>());

    const StageClass<PreTokenizer> pre_tokenizer(module, "PreTokenizer");
    StageClass<PrefixSpace, PreTokenizer>(module, "PrefixSpace")
        .def(py::init<bool>(), "is_first"_a);

    bind_added_tokens(module);
    py::class_<Pipeline>(module, "Pipeline")
        .def(py::init<Pipeline::Normalizers, Pipeline::PreTokenizers>(), "normalizers"_a,
             "pre_tokenizers"_a)
        .def("pieces", list_pieces, "text"_a, "added"_a, "starts_document"_a = true)
        .def("last_cut", find_last_cut, "data"_a, "added"_a);
}

}  // namespace tokmill
