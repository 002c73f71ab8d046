// Seams for a model whose pieces are long: one over characters, where a whole document may be one
// piece, or one with superwords.
//
// The first merge to cross a place joins a token that ends there to one that starts there. So the
// place is a seam if no merge has those two bytes at its join. That makes words, digits and line
// breaks fragments of their own, in whatever way the vocabulary allows.
#pragma once

#include <bitset>
#include <vector>

#include "pretokenize/pieces.h"
#include "vocab/merge_list.h"
#include "vocab/token_bytes.h"

namespace tokmill {

// Cuts pieces at seams, using a table of the byte pairs that no merge joins.
class ByteSeams final : public PreTokenizer {
public:
    ByteSeams();
    ByteSeams(std::span<const Merge> merges, const TokenBytes& token_bytes);

    // Records a merge of `left` and `right`.
    void add_merge(Bytes left, Bytes right) { is_seam_[index(left.back(), right.front())] = 0; }

    // Keeps only the seams that are beside one of these bytes.
    void keep_only_beside(const std::bitset<256>& bytes);

    // Whether every place between this byte and another is a seam.
    bool isolates(uint8_t byte) const;

    // Returns the seams in a 64-byte block: bit i is for the position after byte i. It reads one
    // byte past the block.
    uint64_t seams_after(const uint8_t* block) const;

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;

private:
    static size_t index(size_t left, size_t right) { return left | right << 8; }

    std::vector<uint8_t> is_seam_;  // by two bytes, as they lie in the text
};

}  // namespace tokmill
