#include "pretokenize/pieces.h"

namespace tokmill {

void Pieces::reset(Bytes text) {
    text_ = text;
    has_dropped_ = has_masks_ = has_only_single_bytes_ = false;
    std::fill_n(starts_.room(blocks() + 1), blocks() + 1, 0);
}

Bits Pieces::dropped() {
    if (!has_dropped_) std::fill_n(dropped_.room(blocks() + 1), blocks() + 1, 0);
    has_dropped_ = true;
    return Bits(dropped_.data());
}

void Pieces::keep_word_starts() {
    std::copy_n(starts_.data(), blocks(), word_starts_.room(blocks()));
    word_starts().set(0);
}

void Pieces::trim() {
    versions.trim();
    starts_.clear_and_trim();
    word_starts_.clear_and_trim();
    dropped_.clear_and_trim();
    masks_.clear_and_trim();
    spare_bits.clear_and_trim();
    for (Buffer<uint16_t>& codes : spare_codes) codes.clear_and_trim();
}

}  // namespace tokmill
