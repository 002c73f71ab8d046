// Seams for a model over characters, where a whole document may be one piece.
//
// The first merge to cross a place joins a token that ends there to one that starts there. So the
// place is a seam if no merge has those two bytes at its join. That makes words, digits and line
// breaks fragments of their own, in whatever way the vocabulary allows.
#pragma once

#include <bitset>
#include <vector>

#include "pretokenize/pieces.h"

namespace tokmill {

class ByteSeams final : public PreTokenizer {
public:
    ByteSeams();

    // Notes a merge of `left` and `right`, which are whole characters.
    void add_merge(Bytes left, Bytes right) { is_seam_[index(left.back(), right.front())] = 0; }

    // Keeps only the seams that are beside one of these bytes.
    void keep_only_beside(const std::bitset<256>& bytes);

    // Whether every place between this byte and another is a seam.
    bool isolates(uint8_t byte) const;

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;

private:
    static size_t index(size_t left, size_t right) { return left | right << 8; }

    uint64_t seams_after(const uint8_t* block) const;

    std::vector<uint8_t> is_seam_;  // by two bytes, as they lie in the text
};

}  // namespace tokmill
