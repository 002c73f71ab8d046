// A piece as a table key, shared by the encoder's cache and the trainer's counter.
#pragma once

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/types.h"

namespace tokmill {

inline constexpr size_t kMaxShortPiece = 15;

// A short piece's bytes, zero-padded, with its size in the top half of the last byte. Equal keys
// mean equal pieces. The other half of that byte is left for tables to use.
struct PieceKey {
    uint64_t low, high;

    // Compares both halves without a branch.
    bool operator==(const PieceKey& other) const {
        return ((low ^ other.low) | (high ^ other.high)) == 0;
    }

    uint64_t hash(const HashSeed& seed) const {
        return fold_multiply(low ^ seed[0], high ^ seed[1]);
    }
};

// The key of every longer piece. Nothing is ever stored under it, so those always miss.
inline constexpr PieceKey kLongPieceKey{0, uint64_t{1} << 59};

// Tables by piece size: the masks that keep the piece's bytes in each half of a key, and the size
// bits to add.
struct KeyShapes {
    std::array<uint64_t, kMaxShortPiece + 2> low, high, added;
};

inline constexpr KeyShapes kKeyShapes = [] {
    KeyShapes shapes{};
    for (uint64_t size = 1; size <= kMaxShortPiece; ++size) {
        shapes.low[size] = ~uint64_t{0} >> 8 * (8 - std::min<uint64_t>(size, 8));
        shapes.high[size] = size > 8 ? ~uint64_t{0} >> 8 * (16 - size) : 0;
        shapes.added[size] = size << 60;
    }
    shapes.added.back() = kLongPieceKey.high;
    return shapes;
}();

// Returns a piece's key. It reads 16 bytes whatever the size, and has no branch.
inline PieceKey key_of(const uint8_t* piece, size_t size) {
    const size_t shape = std::min(size, kMaxShortPiece + 1);
    return {load<uint64_t>(piece) & kKeyShapes.low[shape],
            (load<uint64_t>(piece + 8) & kKeyShapes.high[shape]) | kKeyShapes.added[shape]};
}

// A hash that vector instructions make for eight keys at once. It is weak, so it suits only a table
// where a collision costs no more than a miss.
struct QuickHash {
    uint32_t operator()(const PieceKey& key) const {
        const auto parts = load<std::array<int16_t, 8>>(&key);
        uint32_t sum = 0;
        for (size_t i = 0; i < parts.size(); ++i)
            sum += static_cast<uint32_t>(parts[i] * weights[i]);
        return sum * kSpread;
    }

    static constexpr uint32_t kSpread = kGoldenRatio >> 32;
    std::array<int16_t, 8> weights;
};

// Hashes a piece of at least 16 bytes.
inline uint64_t hash_long_piece(Bytes piece, const HashSeed& seed) {
    const auto absorb = [&](uint64_t state, const uint8_t* bytes) {
        return PieceKey{load<uint64_t>(bytes), load<uint64_t>(bytes + 8) ^ state}.hash(seed);
    };
    uint64_t state = piece.size() * seed[0];
    for (size_t at = 0; at + 16 < piece.size(); at += 16) state = absorb(state, &piece[at]);
    return absorb(state, &piece[piece.size() - 16]);
}

}  // namespace tokmill
