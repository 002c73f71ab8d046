// Bindings for counting pieces and learning merges.
#include <pybind11/stl.h>

#include "base/cores.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
#include "train/piece_counter.h"
#include "train/trainer.h"

namespace tokmill {
namespace {

std::unique_ptr<PieceCounter> make_counter(const Pipeline& pipeline, const AddedTokens& added,
                                           size_t threads) {
    return std::make_unique<PieceCounter>(pipeline, added, thread_count(threads));
}

void add_texts(PieceCounter& counter, const Texts& texts) {
    without_gil([&](Interrupt& interrupt) { counter.add_texts(texts.documents(), interrupt); });
}

void add_texts_to(PieceCounter& counter, size_t table, const Texts& texts) {
    without_gil(
        [&](Interrupt& interrupt) { counter.add_texts_to(table, texts.documents(), interrupt); });
}

PieceTable take_table(PieceCounter& counter) {
    return without_gil([&](Interrupt& interrupt) { return counter.take(interrupt); });
}

// Returns (bytes, offsets, counts), which another process can add to a table of its own.
py::tuple to_arrays(const PieceTable& table) {
    std::string bytes;
    std::vector<int64_t> offsets{0}, counts;
    const auto add = [&](Bytes piece, uint64_t count) {
        bytes.append(to_chars(piece));
        offsets.push_back(std::ssize(bytes));
        counts.push_back(static_cast<int64_t>(count));
    };
    without_gil([&](Interrupt& interrupt) { table.for_each(add, interrupt); });
    return py::make_tuple(py::bytes(bytes), copy_to_array(offsets), copy_to_array(counts));
}

void add_counted(PieceTable& table, const Texts& pieces, const std::vector<uint64_t>& counts) {
    if (pieces.items.size() != counts.size()) throw InputError("each piece needs one count");
    without_gil([&](Interrupt& interrupt) {
        Buffer<uint8_t> piece;
        for (size_t i = 0; i < counts.size(); ++i) {
            piece.clear();
            pieces.items[i].append_utf8(piece);
            table.add(piece.view(), counts[i]);
            if (i % 4096 == 0) interrupt.check();
        }
    });
}

void absorb(PieceTable& table, PieceTable& other, uint64_t times) {
    without_gil(
        [&](Interrupt& interrupt) { table.add_table(std::exchange(other, {}), times, interrupt); });
}

uint64_t total_bytes(const PieceTable& table) {
    return without_gil([&](Interrupt& interrupt) { return table.total_bytes(interrupt); });
}

py::dict count_units(const PieceTable& table, bool are_chars, uint64_t min_count) {
    const auto counts = without_gil(
        [&](Interrupt& interrupt) { return table.count_units(are_chars, min_count, interrupt); });
    py::dict found;
    for (const auto& [unit, count] : counts) found[py::bytes(unit)] = count;
    return found;
}

TrainOptions make_options(size_t merges, bool greatest_bytes_win, uint64_t min_frequency,
                          uint64_t min_piece_count, size_t max_token_size, size_t max_words,
                          bool whole_characters, const std::vector<std::string>& reserved,
                          size_t threads) {
    TokenRules rules;
    rules.max_size = max_token_size;
    rules.max_words = max_words;
    rules.whole_characters = whole_characters;
    for (const std::string& token : reserved) rules.reserve(token);
    return {merges,          greatest_bytes_win, min_frequency,
            min_piece_count, std::move(rules),   thread_count(threads)};
}

std::unique_ptr<Trainer> make_trainer(PieceTable& pieces, const TokenList& tokens,
                                      const MergeRules& rules, size_t id_count,
                                      const TrainOptions& options) {
    return without_gil([&](Interrupt& interrupt) {
        return std::make_unique<Trainer>(
            std::exchange(pieces, {}), BaseVocabulary{tokens, rules, id_count}, options, interrupt);
    });
}

// Makes up to `count` merges, and returns (left, right, count) for each.
auto learn_merges(Trainer& trainer, size_t count) {
    return without_gil([&](Interrupt& interrupt) {
        std::vector<std::tuple<TokenId, TokenId, uint64_t>> merges;
        while (merges.size() < count) {
            const std::optional<LearnedMerge> merge = trainer.merge_next(interrupt);
            if (!merge) break;
            merges.emplace_back(merge->left, merge->right, merge->count);
            interrupt.check();
        }
        return merges;
    });
}

py::bytes token_bytes(const Trainer& trainer, TokenId id) {
    if (id >= trainer.tokens().size()) throw py::index_error("there is no such token");
    return to_python(trainer.tokens().bytes(id));
}

}  // namespace

void bind_training(py::module_& module) {
    py::class_<PieceTable>(module, "PieceTable")
        .def(py::init<>())
        .def("add_counted", add_counted, "pieces"_a, "counts"_a)
        .def("absorb", absorb, "other"_a, "times"_a)
        .def("to_arrays", to_arrays)
        .def("total_bytes", total_bytes)
        .def("count_units", count_units, "are_chars"_a, "min_count"_a)
        .def("__len__", &PieceTable::size);
    py::class_<PieceCounter>(module, "PieceCounter")
        .def(py::init(&make_counter), "pipeline"_a, "added"_a, "threads"_a)
        .def("add_texts", add_texts, "texts"_a)
        .def("add_texts_to", add_texts_to, "table"_a, "texts"_a)
        .def("tables", &PieceCounter::tables)
        .def("take", take_table);
    py::class_<TrainOptions>(module, "TrainOptions")
        .def(py::init(&make_options), "merges"_a, "greatest_bytes_win"_a, "min_frequency"_a,
             "min_piece_count"_a, "max_token_size"_a, "max_words"_a, "whole_characters"_a,
             "reserved"_a, "threads"_a);
    py::class_<Trainer>(module, "Trainer")
        .def(py::init(&make_trainer), "pieces"_a, "tokens"_a, "rules"_a, "id_count"_a, "options"_a)
        .def("learn_merges", learn_merges, "count"_a)
        .def("token_bytes", token_bytes, "id"_a)
        .def("tokens", [](const Trainer& trainer) { return trainer.tokens(); });
}

}  // namespace tokmill
