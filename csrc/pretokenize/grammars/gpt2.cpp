// '(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
//
//     text                 It's···42·cats!
//     runs of one class    1.11...1..1...1
//     not after a space    1.11..........1
//     white space          ....1.1..1.....    its first character, and its last
//     contraction          ...0...........
#include "pretokenize/grammars/families.h"
#include "pretokenize/grammars/rules.h"

namespace tokmill {

void set_gpt2_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    const uint64_t isolate_digits = grammar.max_digits == 1 ? ~uint64_t{0} : 0;
    const auto text_in_same_piece = [&](const BlockMasks& block) {
        const uint64_t isolated = block.of_class[kNumber] & isolate_digits;
        return block.present & ~block.of_class[kWhitespace] & ~isolated;
    };

    After after_letter, after_number, after_other, after_blank, after_space, after_quote;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks &here = masks[block], &next = masks[block + 1];
        const uint64_t letter = here.letter(), number = here.of_class[kNumber];
        const uint64_t blank = here.of_class[kWhitespace];
        const uint64_t other = here.present & ~(letter | number | blank);

        uint64_t found = (letter & ~after_letter(letter)) | (number & ~after_number(number)) |
                         (other & ~after_other(other));
        found &= ~after_space(here.space);
        found |= number & ~here.inside & isolate_digits;
        const uint64_t before_text = before(text_in_same_piece(here), text_in_same_piece(next));
        found |= blank & (~after_blank(blank) | before_text);
        starts.word(block) |= found;
        move_to_char_starts(here, block, text, starts);

        for_each_bit(after_quote(here.apostrophe & found) & letter, block, [&](size_t at) {
            if (const size_t size = contraction_size(text, at - 1, /*any_case=*/false)) {
                starts.clear(at);
                starts.set(at - 1 + size);
            }
        });
    }
}

}  // namespace tokmill
