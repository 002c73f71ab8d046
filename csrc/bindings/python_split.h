// A pre-tokenizer that calls a Python function. It needs the GIL, so it runs on one thread, and
// it offers no safe cuts.
#pragma once

#include "bindings/bindings.h"
#include "pretokenize/pieces.h"

namespace tokmill {

class PythonSplit final : public PreTokenizer {
public:
    // `find_spans` takes a piece as a str, in which bytes that are not UTF-8 are lone surrogates.
    // It returns the start and end of each new piece in one flat list. The rest is dropped.
    // With `over_bytes`, the str is the piece as Latin-1.
    PythonSplit(py::function find_spans, bool over_bytes)
        : find_spans_(std::move(find_spans)), over_bytes_(over_bytes) {}

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours&) const override { return Cut::kUnsafe; }
    bool runs_on_any_thread() const override { return false; }
    bool can_split_chars() const override { return over_bytes_; }

private:
    void split_piece(Pieces& pieces, size_t begin, size_t end) const;

    py::function find_spans_;
    bool over_bytes_;
};

}  // namespace tokmill
