// Lists of tokens and of merges, which Python cannot change, and the rules that go with them.
#include <pybind11/stl.h>

#include "bindings/gil.h"
#include "bindings/id_lists.h"
#include "bindings/texts.h"
#include "bpe/rules.h"
#include "model/unigram.h"
#include "model/wordpiece.h"
#include "unicode/byte_alphabet.h"
#include "vocab/decoder.h"
#include "vocab/rank_file.h"
#include "vocab/tokenizer_json.h"

namespace tokmill {
namespace {

TokenId checked_id(Bytes token, py::handle number) {
    const py::object index = owned(PyNumber_Index(number.ptr()));
    int overflow = 0;
    const long long id = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
    if (id >= 0 && id < kNoToken) return static_cast<TokenId>(id);
    const std::string shown = overflow == 0 ? "the id " + std::to_string(id) : "a huge id";
    throw IdOutOfRange("the token " + quoted(token) + " has " + shown +
                       "; ids must be from 0 to 4294967294");
}

TokenList tokens_of_pairs(const py::iterable& pairs) {
    TokenList tokens;
    // The pairs are copied first, since a rank's __index__ could change the iterable.
    for (const py::handle item : owned(PySequence_Tuple(pairs.ptr()))) {
        if (!PyTuple_Check(item.ptr()) || PyTuple_GET_SIZE(item.ptr()) != 2) {
            throw py::type_error("expected a token's bytes and its id");
        }
        const Bytes token = bytes_of(PyTuple_GET_ITEM(item.ptr(), 0));
        tokens.add(token, checked_id(token, PyTuple_GET_ITEM(item.ptr(), 1)));
    }
    return tokens;
}

TokenList tokens_of_dict(const py::dict& ranks) {
    return tokens_of_pairs(owned(PyDict_Items(ranks.ptr())));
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

py::object read_json(const py::bytes& file, bool rounds_correctly) {
    const Bytes bytes = bytes_of(file);
    const Rounding rounding = rounds_correctly ? Rounding::kCorrect : Rounding::kAsTokenizers;
    auto found = without_gil([&](Interrupt&) { return read_tokenizer_json(bytes, rounding); });
    if (!found) return py::none();
    const py::bytes scores(reinterpret_cast<const char*>(found->scores.data()),
                           found->scores.size() * sizeof(double));
    return py::make_tuple(std::move(found->names), scores, py::bytes(found->rest));
}

py::list tokens_to_pairs(const TokenList& tokens) {
    py::list pairs;
    for (size_t i = 0; i < tokens.size(); ++i)
        pairs.append(py::make_tuple(to_python(tokens.bytes(i)), tokens.id(i)));
    return pairs;
}

void bind_named_tokens(py::module_& module) {
    module.attr("BYTE_ALPHABET") = std::u32string(kCharOfByte.begin(), kCharOfByte.end());
    module.def("read_tokenizer_json", read_json, "file"_a, "rounds_correctly"_a = false);
    py::class_<NamedTokens>(module, "NamedTokens")
        .def(py::init<TokenList, const TokenList&, size_t>(), "names"_a, "merges"_a,
             "prefix_size"_a = 0)
        .def(
            "id_of",
            [](const NamedTokens& bpe, const py::bytes& name) { return bpe.id_of(bytes_of(name)); },
            "name"_a)
        .def(
            "is_in_a_merge",
            [](const NamedTokens& bpe, const py::bytes& name) {
                return bpe.is_in_a_merge(bytes_of(name));
            },
            "name"_a)
        .def(
            "to_byte_vocabulary",
            [](const NamedTokens& bpe, bool is_byte_level, char32_t space_symbol,
               const std::vector<std::string>& left_out) {
                NamedTokens::ByteVocabulary vocabulary =
                    bpe.to_byte_vocabulary({is_byte_level, space_symbol}, left_out);
                return py::make_tuple(std::move(vocabulary.tokens), std::move(vocabulary.merges),
                                      std::move(vocabulary.inert));
            },
            "is_byte_level"_a, "space_symbol"_a, "left_out"_a)
        .def("to_dict",
             [](const NamedTokens& named) {
                 const TokenList& names = named.names();
                 py::dict ids;
                 for (size_t i = 0; i < names.size(); ++i)
                     ids[py::str(to_chars(names.bytes(i)))] = names.id(i);
                 return ids;
             })
        .def("by_id", [](const NamedTokens& named) { return TokenBytes({}, named.names()); })
        .def("__len__", &NamedTokens::size);
    py::class_<TokenBytes>(module, "NamesById")
        .def(
            "get",
            [](const TokenBytes& names, py::handle id) {
                const std::optional<Bytes> name = names.find(read_id(id));
                return name ? std::optional(to_chars(*name)) : std::nullopt;
            },
            "id"_a);
}

using Ids = std::vector<TokenId>;

Fallback make_fallback(const std::vector<std::optional<TokenId>>& byte_ids,
                       std::optional<TokenId> unknown, bool fuses_unknown) {
    Fallback fallback{{}, unknown.value_or(kNoToken), fuses_unknown};
    for (const std::optional<TokenId> id : byte_ids)
        fallback.byte_ids.push_back(id.value_or(kNoToken));
    return fallback;
}

Unigram::Options make_unigram_options(const py::bytes& scores, double unknown_score,
                                      bool single_precision, Fallback fallback, Ids special_ids,
                                      bool over_chars) {
    const Bytes bytes = bytes_of(scores);
    std::vector<double> numbers(bytes.size() / sizeof(double));
    for (size_t i = 0; i < numbers.size(); ++i)
        numbers[i] = load<double>(&bytes[i * sizeof(double)]);
    return {std::move(numbers),  unknown_score,          single_precision,
            std::move(fallback), std::move(special_ids), over_chars};
}

void bind_rules(py::module_& module) {
    py::class_<Fallback>(module, "Fallback")
        .def(py::init(&make_fallback), "byte_ids"_a, "unknown"_a, "fuses_unknown"_a);
    py::class_<MergeRules>(module, "MergeRules")
        .def(py::init<std::shared_ptr<const MergeList>, Ids, bool, bool, Fallback>(), "merges"_a,
             "priorities"_a, "whole_pieces"_a, "over_chars"_a, "fallback"_a);
    py::class_<WordPiece::Options>(module, "WordPieceOptions")
        .def(py::init([](std::optional<TokenId> unknown, std::string prefix, size_t max_chars,
                         Ids special_ids, bool over_chars) {
                 return WordPiece::Options{unknown.value_or(kNoToken), std::move(prefix), max_chars,
                                           std::move(special_ids), over_chars};
             }),
             "unknown"_a, "prefix"_a, "max_chars"_a, "special_ids"_a, "over_chars"_a);
    py::class_<Unigram::Options>(module, "UnigramOptions")
        .def(py::init(&make_unigram_options), "scores"_a, "unknown_score"_a, "single_precision"_a,
             "fallback"_a, "special_ids"_a, "over_chars"_a);
    py::enum_<DecodeRules::Strip>(module, "Strip")
        .value("NOTHING", DecodeRules::kNothing)
        .value("ONE_SPACE", DecodeRules::kOneSpace)
        .value("SPACES_OF_FIRST_TOKEN", DecodeRules::kSpacesOfFirstToken);
    py::class_<DecodeRules>(module, "DecodeRules")
        .def(py::init<DecodeRules::Strip, Ids, Ids, Ids, std::unordered_map<TokenId, std::string>,
                      std::optional<std::string>, bool>(),
             "strip"_a, "special_ids"_a, "byte_ids"_a, "literal_space_ids"_a, "text_overrides"_a,
             "word_prefix"_a, "cleans_up"_a);
}

}  // namespace

void bind_vocabulary(py::module_& module) {
    py::class_<TokenList>(module, "TokenList")
        .def_static("of_pairs", tokens_of_pairs, "pairs"_a)
        .def_static("of_dict", tokens_of_dict, "ranks"_a)
        .def_static(
            "of_rank_file", [](const py::bytes& file) { return parse_rank_file(bytes_of(file)); },
            "file"_a)
        .def("to_dict", tokens_to_dict)
        .def("to_pairs", tokens_to_pairs)
        .def("to_rank_file",
             [](const TokenList& tokens) { return py::bytes(write_rank_file(tokens)); })
        .def("max_id", max_id)
        .def("__len__", &TokenList::size);
    py::class_<MergeList, std::shared_ptr<MergeList>>(module, "MergeList")
        .def(py::init(&merges_of_triples), "triples"_a)
        .def("to_triples", merges_to_triples)
        .def("__len__", [](const MergeList& list) { return list.merges.size(); });
    bind_named_tokens(module);
    bind_rules(module);
}

}  // namespace tokmill
