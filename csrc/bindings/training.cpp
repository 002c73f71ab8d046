#include <pybind11/stl.h>

#include "base/cores.h"
#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/texts.h"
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

// Empties the counter into (bytes, offsets, counts), which another process can add to its own.
py::tuple take_counts(PieceCounter& counter) {
    std::string bytes;
    std::vector<int64_t> offsets{0}, counts;
    const auto add = [&](Bytes piece, uint64_t count) {
        bytes.append(to_chars(piece));
        offsets.push_back(std::ssize(bytes));
        counts.push_back(static_cast<int64_t>(count));
    };
    without_gil([&](Interrupt& interrupt) { counter.take(interrupt).for_each(add, interrupt); });
    return py::make_tuple(py::bytes(bytes), copy_to_array(offsets), copy_to_array(counts));
}

void add_counts(PieceCounter& counter, const Texts& pieces, const std::vector<uint64_t>& counts) {
    if (pieces.items.size() != counts.size()) throw InputError("each piece needs one count");
    without_gil([&](Interrupt& interrupt) {
        Buffer<uint8_t> piece;
        for (size_t i = 0; i < counts.size(); ++i) {
            piece.clear();
            pieces.items[i].append_utf8(piece);
            counter.add_piece(piece.view(), counts[i]);
            if (i % 4096 == 0) interrupt.check();
        }
    });
}

std::unique_ptr<Trainer> make_trainer(PieceCounter& counter,
                                      const std::array<uint8_t, 256>& alphabet,
                                      bool greatest_bytes_win, uint64_t min_frequency,
                                      uint64_t min_piece_count, size_t max_token_size) {
    const TrainOptions options{alphabet, greatest_bytes_win, min_frequency, min_piece_count,
                               std::min(max_token_size, kMaxTokenSize)};
    return without_gil([&](Interrupt& interrupt) {
        PieceTable pieces = counter.take(interrupt);
        if (pieces.size() == 0)
            throw InputError("there is no text to train on: the corpus is empty");
        return std::make_unique<Trainer>(std::move(pieces), options, interrupt);
    });
}

// Makes up to `count` merges, and returns (left, right, count) for each.
auto learn_merges(Trainer& trainer, size_t count) {
    return without_gil([&](Interrupt& interrupt) {
        std::vector<std::tuple<TokenId, TokenId, uint64_t>> merges;
        while (merges.size() < count) {
            const std::optional<LearnedMerge> merge = trainer.merge_next();
            if (!merge) break;
            merges.emplace_back(merge->left, merge->right, merge->count);
            interrupt.check();
        }
        return merges;
    });
}

}  // namespace

void bind_training(py::module_& module) {
    py::class_<PieceCounter>(module, "PieceCounter")
        .def(py::init(&make_counter), "pipeline"_a, "added"_a, "threads"_a)
        .def("add_texts", add_texts, "texts"_a)
        .def("add_texts_to", add_texts_to, "table"_a, "texts"_a)
        .def("tables", &PieceCounter::tables)
        .def("add_counts", add_counts, "pieces"_a, "counts"_a)
        .def("take_counts", take_counts);
    py::class_<Trainer>(module, "Trainer")
        .def(py::init(&make_trainer), "counter"_a, "alphabet"_a, "greatest_bytes_win"_a,
             "min_frequency"_a, "min_piece_count"_a, "max_token_size"_a)
        .def("learn_merges", learn_merges, "count"_a)
        .def("tokens", [](const Trainer& trainer) { return trainer.tokens(); });
}

}  // namespace tokmill
