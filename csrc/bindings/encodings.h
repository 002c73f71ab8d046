// tokenizers' Encoding, as Python sees it.
#pragma once

#include <functional>

#include "bindings/text_tokens.h"
#include "layout/encoding.h"

namespace tokmill {

// An immutable snapshot of an encoding, which a call can go on reading while another thread pads or
// truncates.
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

// Python's Encoding object. Padding or truncating it replaces its state with a new one.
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

// Reads a size as tokenizers does: a negative one is an OverflowError.
size_t read_size(py::handle number);

// Throws InputError for anything but "left" or "right".
Side side_named(std::string_view direction);

PadToken make_pad_token(py::handle pad_id, py::handle pad_type_id, std::string pad_token,
                        std::string_view direction);

}  // namespace tokmill
