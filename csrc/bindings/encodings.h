// tokenizers' Encoding, as Python sees it.
#pragma once

#include <functional>

#include "bindings/text_tokens.h"
#include "layout/encoding.h"

namespace tokmill {

// A state of an encoding. It never changes, so a call can go on reading it while another thread
// pads or truncates.
class EncodingState {
public:
    // Few callers want the rows that overflow. If `make_whole` is given, `row` is without them.
    EncodingState(Encoding row, std::shared_ptr<const NamingEngine> engine,
                  std::function<Encoding()> make_whole = {})
        : row(std::move(row)), engine(std::move(engine)), make_whole_(std::move(make_whole)) {}

    const Encoding& whole() const { return make_whole_ ? whole_.get(make_whole_) : row; }

    const Encoding row;
    const std::shared_ptr<const NamingEngine> engine;  // null if the row came from no text

private:
    std::function<Encoding()> make_whole_;
    Lazy<Encoding> whole_;
};

struct PyEncoding {
    using State = std::shared_ptr<const EncodingState>;

    template <class... Arguments>
    static PyEncoding of(Arguments&&... arguments) {
        return {std::make_shared<EncodingState>(std::forward<Arguments>(arguments)...)};
    }

    // Throws TypeError for any other object.
    static State state_of(py::handle object);

    State state;
};

// As tokenizers reads a number: a negative one is an OverflowError.
size_t read_size(py::handle number);

// Throws InputError for another word than "left" or "right".
Side side_named(std::string_view direction);

Filler make_filler(py::handle pad_id, py::handle pad_type_id, std::string pad_token,
                   std::string_view direction);

}  // namespace tokmill
