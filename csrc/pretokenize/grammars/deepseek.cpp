// DeepSeek's chain. Groups of digits are isolated, then runs of kana and common Han, and then:
//
//     [ASCII punctuation][A-Za-z]+ | [^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+ | ?[\p{P}\p{S}]+[\r\n]* |
//     white space
//
// No rule looks across the edge of a run. What matches nothing, such as control characters, is kept
// between the matches. In the example, · is a space and ¶ a line break.
//
//     text                 a.bé·+.c中文。¶·12
//     edges of runs        ........1.1...1.
//     punctuation          .1..........      the + follows a space, which starts its piece
//     words                1......1......    the b is taken by the dot
//     after ASCII words    ...1..........
#include "pretokenize/grammars/families.h"
#include "pretokenize/grammars/rules.h"
#include "simd/best_instructions.h"

namespace tokmill {
namespace {

uint64_t words_in(const BlockMasks& block) { return block.letter() | block.of_class[kMark]; }

// The bytes that are in the same earlier piece as any white space before them.
uint64_t joins_white_space(const BlockMasks& block) {
    return block.present & ~(block.of_class[kWhitespace] | block.of_class[kNumber] | block.script);
}

void set_chain_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    DigitRule find_digits(grammar.max_digits, masks, starts);
    WhiteSpaceRule find_white_space;
    After after_script, after_punctuation, after_space, after_ascii_start;
    After after_word_or_prefix, after_unmatched;
    RunFollower tails, ascii_words;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks &here = masks[block], &next = masks[block + 1];
        const uint64_t word = words_in(here), punctuation = here.of_class[kSymbol];
        const uint64_t white = here.of_class[kWhitespace];
        const uint64_t unmatched =
            here.present & ~(word | punctuation | white | here.of_class[kNumber]);
        const uint64_t is_ascii = ~(here.lead | here.inside);
        const uint64_t edges = here.script ^ after_script(here.script);

        const uint64_t follows_punctuation = after_punctuation(punctuation) & ~edges;
        const uint64_t tail = tails.fill(here.newline & follows_punctuation, here.newline);
        const uint64_t follows_space = after_space(here.space) & ~edges;
        const uint64_t punctuation_starts = punctuation & ~(follows_punctuation | follows_space);

        const uint64_t ascii_letter = here.letter() & is_ascii;
        const uint64_t taken = after_ascii_start(punctuation_starts & is_ascii) & ascii_letter;
        const uint64_t prefix = unmatched | (white & ~here.newline);
        const uint64_t word_starts = (word & ~after_word_or_prefix(word | prefix) & ~taken) |
                                     (word & ascii_words.past(taken, ascii_letter));

        // The last of a run of unmatched characters goes with a word that follows.
        const uint64_t before_edge = here.script ^ before(here.script, next.script);
        const uint64_t before_word = before(word, words_in(next)) & ~before_edge;
        const uint64_t unmatched_starts = unmatched & (~after_unmatched(unmatched) | before_word);

        const auto white_space = find_white_space(
            white & ~tail, here.newline, before(joins_white_space(here), joins_white_space(next)));
        const uint64_t found = edges | punctuation_starts | word_starts | unmatched_starts |
                               white_space.starts | find_digits(block);
        starts.word(block) |= found;
        move_to_char_starts(here, block, text, starts);
        retract_starts(white_space.indent_ends & here.newline, block, starts);
    }
}

}  // namespace

void set_deepseek_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    with_best_instructions([&] { set_chain_starts(grammar, text, masks, starts); });
}

bool is_deepseek_boundary(Neighbours neighbours) {
    const auto [left, right] = neighbours;
    const CharClass ending = class_of(left), starting = class_of(right);
    if ((ending == kNumber) != (starting == kNumber)) return true;
    if (is_of_script(left, kKanaOrCommonHan) != is_of_script(right, kKanaOrCommonHan)) return true;
    if (is_letter(ending)) return !is_letter(starting) && starting != kMark;
    return ending == kSymbol && starting == kWhitespace && right != '\r' && right != '\n';
}

}  // namespace tokmill
