#include "bpe/byte_seams.h"

namespace tokmill {

ByteSeams::ByteSeams() : is_seam_(1 << 16, 1) {
    // A byte from 80 to BF starts no character.
    std::fill(&is_seam_[index(0, 0x80)], &is_seam_[index(0, 0xC0)], 0);
}

ByteSeams::ByteSeams(std::span<const Merge> merges, const TokenBytes& token_bytes) : ByteSeams() {
    for (const Merge& merge : merges) {
        add_merge(token_bytes.at(merge.left), token_bytes.at(merge.right));
    }
}

void ByteSeams::keep_only_beside(const std::bitset<256>& bytes) {
    for (size_t left = 0; left < 256; ++left) {
        for (size_t right = 0; right < 256; ++right) {
            if (!bytes[left] && !bytes[right]) is_seam_[index(left, right)] = 0;
        }
    }
}

bool ByteSeams::isolates(uint8_t byte) const {
    for (size_t other = 0; other < 256; ++other) {
        if (other == byte) continue;
        if (is_seam_[index(other, byte)] == 0) return false;
        const bool starts_char = !is_continuation(static_cast<uint8_t>(other));
        if (starts_char && is_seam_[index(byte, other)] == 0) return false;
    }
    return true;
}

// The mask is built in four independent quarters, so that the CPU can overlap them.
uint64_t ByteSeams::seams_after(const uint8_t* block) const {
    constexpr size_t kQuarter = kBlockSize / 4;
    const uint8_t* is_seam = is_seam_.data();
    uint64_t mask = 0;
    for (size_t first = 0; first < kBlockSize; first += kQuarter) {
        uint64_t bits = 0;
        for (size_t i = kQuarter; i-- > 0;) {
            bits = 2 * bits + is_seam[load<uint16_t>(block + first + i)];
        }
        mask |= bits << first;
    }
    return mask;
}

void ByteSeams::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    After after;
    for (size_t block = 0; block < pieces.blocks(); ++block) {
        const size_t at = block * kBlockSize, left = text.size() - at;
        const uint64_t present = left < kBlockSize ? (uint64_t{1} << left) - 1 : ~uint64_t{0};
        pieces.starts().word(block) |= after(seams_after(text.data() + at)) & present;
    }
    uint8_t any = 0;
    for (const uint8_t byte : text) any |= byte;
    if (any < 0x80) pieces.note_single_bytes();
}

Cut ByteSeams::judge_cut(Neighbours& neighbours) const {
    uint8_t both[8];
    uint8_t* right = encode_utf8(neighbours.left, both);
    encode_utf8(neighbours.right, right);
    return is_seam_[index(right[-1], right[0])] != 0 ? Cut::kBoundary : Cut::kUnsafe;
}

}  // namespace tokmill
