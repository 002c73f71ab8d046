// The loops that gain from vector instructions, behind one table for each instruction set.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/piece_key.h"
#include "unicode/classes.h"
#include "unicode/text.h"

namespace tokmill {

inline constexpr size_t kBlockSize = 64;

// The character classes of one block of text. Bit i of each mask describes byte i of a 64-byte
// block. A kernel fills in what single bytes tell; pretokenize/char_masks.h completes it for longer
// characters.
struct BlockMasks {
    std::array<uint64_t, kClassCount> of_class;  // of_class[kOther] is scratch space
    uint64_t space;
    uint64_t newline;  // CR and LF
    uint64_t apostrophe;
    uint64_t slash;
    uint64_t present;       // the byte is part of the text
    uint64_t lead;          // C0 to FF
    uint64_t continuation;  // 80 to BF
    uint64_t han_lead;      // would begin a character from U+4E00 to U+9F7F, all Han letters
    uint64_t script;        // of the script that was asked for
    uint64_t inside;        // in a valid character, but not its first byte
    uint64_t wide;          // the first byte of a valid three-byte character

    uint64_t letter() const { return of_class[kUpper] | of_class[kLower] | of_class[kCaseless]; }
};

// Pieces as offsets into one text. Piece i is text[begins[i]] up to text[ends[i]].
struct PieceList {
    const uint8_t* text;
    const uint32_t* begins;
    const uint32_t* ends;
    size_t count;

    Bytes operator[](size_t i) const { return {text + begins[i], ends[i] - begins[i]}; }
};

// A list's bounds are read, and its keys written, in groups of this many. Those past its count must
// be places in the text too.
inline constexpr size_t kKeysAtOnce = 8;

// By the letter after a backslash: the byte that it stands for in JSON, or 0.
inline constexpr std::array<uint8_t, 256> kJsonEscapes = [] {
    constexpr std::string_view kNames = "nt\"\\/rbf", kMeanings = "\n\t\"\\/\r\b\f";
    std::array<uint8_t, 256> meanings{};
    for (size_t i = 0; i < kNames.size(); ++i)
        meanings[static_cast<uint8_t>(kNames[i])] = static_cast<uint8_t>(kMeanings[i]);
    return meanings;
}();

// How many bytes copy_json_text() read and wrote.
struct Copied {
    size_t read, written;
};

// The vectorised functions for one instruction set.
struct Kernel {
    std::string_view name;
    bool has_avx2;  // and BMI1, BMI2 and LZCNT, which came no later

    // Does what Text::append_utf8() does.
    void (*append_utf8)(const Text& text, Buffer<uint8_t>& out);

    // Describes size / 64 + 1 blocks, and reads them whole. Bytes past `size` are in no mask.
    void (*classify)(const uint8_t* text, size_t size, BlockMasks* out);

    // Writes first + the position of each set bit, and returns the end. It may overwrite up to 64
    // more items.
    uint32_t* (*list_bits)(std::span<const uint64_t> words, uint32_t first, uint32_t* out);

    // Writes each piece's key_of(), and the offset of its cache line in a table: the key's hash
    // shifted right, times 64. It reads 16 bytes of each piece.
    void (*make_keys)(const PieceList& pieces, const QuickHash& hash, unsigned shift,
                      PieceKey* keys, uint32_t* offsets);

    // The first place where one of `firsts` is followed by one of `seconds`, or by anything if
    // there are none. Returns `size` or more if there is no such place, and reads up to 64 bytes
    // past it.
    size_t (*find_pair)(const uint8_t* text, size_t size, Bytes firsts, Bytes seconds);

    // Copies the inside of a JSON string, and undoes the escapes of kJsonEscapes. It stops at a
    // quote, a control character or any other escape, or within three blocks of the input's end.
    // `out` has room for all of `input`.
    Copied (*copy_json_text)(Bytes input, uint8_t* out);

    // Copy little-endian ids, at any alignment, to int64.
    void (*widen_uint16)(const uint8_t* ids, size_t count, int64_t* out);
    void (*widen_uint32)(const uint8_t* ids, size_t count, int64_t* out);
};

// Returns the kernels that this CPU can run, best first.
std::vector<const Kernel*> available_kernels();

// The best kernel, unless another was chosen.
const Kernel& kernel();

// Throws InputError if no available kernel has that name.
void choose_kernel(std::string_view name);

// Each is null where the build or the CPU lacks it.
const Kernel* avx2_kernel();
const Kernel* neon_kernel();
const Kernel* portable_kernel();

}  // namespace tokmill
