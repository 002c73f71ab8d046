// A piece as a table key, shared by the encoder's cache and the trainer's counter.
#pragma once

#include <array>

#include "base/hash.h"
#include "base/types.h"

namespace tokmill {

inline constexpr size_t kMaxShortPiece = 15;

// A short piece's bytes, zero-padded, with its size in the top half of the last byte. Equal keys
// mean equal pieces. The other half of that byte is left for tables to use.
struct PieceKey {
    uint64_t low, high;

    bool operator==(const PieceKey&) const = default;

    uint64_t hash(const HashSeed& seed) const {
        return fold_multiply(low ^ seed[0], high ^ seed[1]);
    }
};

// The key of every longer piece. Nothing is ever stored under it, so those always miss.
inline constexpr PieceKey kLongPieceKey{1, 0};

struct KeyShape {
    PieceKey keep, add;
};

inline constexpr std::array<KeyShape, kMaxShortPiece + 2> kKeyShapes = [] {
    std::array<KeyShape, kMaxShortPiece + 2> shapes{};
    for (uint64_t size = 1; size <= kMaxShortPiece; ++size) {
        shapes[size] = shapes[size - 1];
        PieceKey& keep = shapes[size].keep;
        (size <= 8 ? keep.low : keep.high) |= uint64_t{0xFF} << 8 * ((size - 1) % 8);
        shapes[size].add.high = size << 60;
    }
    shapes.back().add = kLongPieceKey;
    return shapes;
}();

// Reads 16 bytes whatever the size, and has no branch.
inline PieceKey key_of(const uint8_t* piece, size_t size) {
    const KeyShape& shape = kKeyShapes[size > kMaxShortPiece ? kMaxShortPiece + 1 : size];
    return {(load<uint64_t>(piece) & shape.keep.low) | shape.add.low,
            (load<uint64_t>(piece + 8) & shape.keep.high) | shape.add.high};
}

// For pieces of at least 16 bytes.
inline uint64_t hash_long_piece(Bytes piece, const HashSeed& seed) {
    const auto absorb = [&](uint64_t state, const uint8_t* bytes) {
        return PieceKey{load<uint64_t>(bytes), load<uint64_t>(bytes + 8) ^ state}.hash(seed);
    };
    uint64_t state = piece.size() * seed[0];
    for (size_t at = 0; at + 16 < piece.size(); at += 16) state = absorb(state, &piece[at]);
    return absorb(state, &piece[piece.size() - 16]);
}

}  // namespace tokmill
