// Normalization Form C, as Hugging Face tokenizers applies it. Invalid bytes pass through.
#pragma once

#include <vector>

#include "base/buffer.h"
#include "base/types.h"

namespace tokmill {

// Whether NFC keeps this character as it is and never joins it to what comes before.
bool is_nfc_boundary(char32_t code);

// A range of the input that NFC rewrote, and what it became in the output.
struct Rewrite {
    size_t input_begin, input_end;
    size_t output_begin, output_end;
};

// Appends the NFC of `text` to `out` and lists the rewrites. If there are none, `text` is its own
// NFC and nothing is appended.
void normalize_nfc(Bytes text, Buffer<uint8_t>& out, std::vector<Rewrite>& rewrites);

}  // namespace tokmill
