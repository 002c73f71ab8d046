// cl100k: contraction | [^\r\n\p{L}\p{N}]?\p{L}+ | \p{N}{1,3} | ?[^\s\p{L}\p{N}]+[\r\n]* | white
// space
//
// o200k is the same, except that words hold marks and end where lower case turns to upper, and
// that contractions end words. In the examples, · is a space and ¶ a line break.
#include "pretokenize/grammars/families.h"
#include "pretokenize/grammars/rules.h"
#include "simd/best_instructions.h"

namespace tokmill {
namespace {

// Punctuation takes one space before it, and a tail of line breaks.
//
//     text      a·+=¶¶(b
//     other     ..11..1.
//     tail      ....11..
//     starts    ......1.    the + follows a space, which starts its piece
class PunctuationRule {
public:
    struct Found {
        uint64_t starts, tail;
    };

    Found operator()(const BlockMasks& here, uint64_t other, uint64_t tail_chars) {
        const uint64_t tail = tails_.fill(here.newline & after_other_(other), tail_chars);
        const uint64_t punctuation = other & ~tail;
        const uint64_t run_starts = punctuation & ~after_punctuation_(punctuation);
        return {run_starts & ~after_space_(here.space), tail};
    }

private:
    After after_other_, after_punctuation_, after_space_;
    RunFollower tails_;
};

// A word takes the blank before it, or punctuation that would be a piece of one character.
//
//     text        ab·cd(ef))gh
//     runs        1..1..1...1.
//     prefixed    ...1..1..1..
//     starts      1.........1.
class WordRule {
public:
    uint64_t operator()(const BlockMasks& here, uint64_t word, uint64_t punctuation_starts) {
        const uint64_t after_blank = after_blank_(here.of_class[kWhitespace] & ~here.newline);
        const uint64_t after_first_char =
            rest_of_char_.past(after_start_(punctuation_starts), here.inside);
        return word & ~after_word_(word) & ~(after_blank | after_first_char);
    }

private:
    After after_blank_, after_start_, after_word_;
    RunFollower rest_of_char_;
};

// Caseless letters count as lower case once a word has any. Before that, capitals that follow them
// start a piece only if the word ends with those capitals. Here x is a caseless letter.
//
//     text            axB·xBC·xBc
//     after lower     ..1........
//     tentative       .....1...1.
//     retract         ..........1
class CaseRule {
public:
    struct Found {
        uint64_t starts, retract;
    };

    Found operator()(const BlockMasks& here, uint64_t word) {
        const uint64_t upper = here.of_class[kUpper];
        const uint64_t lower = lower_runs_.fill(here.of_class[kLower], word & ~upper);
        const uint64_t tentative = upper & after_undecided_(word & ~upper & ~lower);
        return {(upper & after_lower_(lower)) | tentative,
                upper_runs_.past(tentative, upper) & word};
    }

private:
    After after_lower_, after_undecided_;
    RunFollower lower_runs_, upper_runs_;
};

constexpr uint64_t all_if(bool condition) { return condition ? ~uint64_t{0} : 0; }

uint64_t non_space(const BlockMasks& block) { return block.present & ~block.of_class[kWhitespace]; }

template <bool kCased>
void set_prefixed_word_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks,
                              Bits starts) {
    const uint64_t marks_count = all_if(kCased || grammar.marks_in_words);
    const uint64_t slashes_count = all_if(grammar.slash_in_tail);
    const uint64_t end_counts = all_if(grammar.whole_trailing_space);
    const uint64_t quotes_count = all_if(grammar.contractions);

    PunctuationRule find_punctuation;
    WordRule find_words;
    CaseRule find_cases;
    DigitRule find_digits(grammar.max_digits, masks, starts);
    WhiteSpaceRule find_white_space;
    After after_han, after_quote;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks& here = masks[block];
        const uint64_t letters = here.letter() | (here.of_class[kMark] & marks_count);
        const uint64_t han = kCased ? here.letter() & here.script : 0;
        const uint64_t word = kCased ? letters & ~here.script : letters;
        const uint64_t other = non_space(here) & ~(word | han | here.of_class[kNumber]);

        const auto punctuation =
            find_punctuation(here, other, here.newline | (here.slash & slashes_count));
        const auto white_space =
            find_white_space(here.of_class[kWhitespace] & ~punctuation.tail, here.newline,
                             before(non_space(here), non_space(masks[block + 1])));
        uint64_t found = punctuation.starts | white_space.starts | find_digits(block) |
                         find_words(here, word, punctuation.starts);
        uint64_t retract = white_space.indent_ends & (here.newline | (~here.present & end_counts));
        if constexpr (kCased) {
            const auto cases = find_cases(here, word);
            found |= cases.starts | (han & ~after_han(han));
            retract |= cases.retract;
        }

        starts.word(block) |= found;
        move_to_char_starts(here, block, text, starts);
        retract_starts(retract, block, starts);
        if constexpr (!kCased) {
            const uint64_t quotes = here.apostrophe & punctuation.starts & quotes_count;
            for_each_bit(after_quote(quotes) & word, block, [&](size_t at) {
                starts.set(at - 1 + contraction_size(text, at - 1, /*any_case=*/true));
            });
        }
    }
}

// A contraction, a mark after punctuation, or Han that is no letter changes how all that follows is
// read. They are rare, so the text around them is split again by the plain matcher, up to a
// boundary.
void redo_o200k_exceptions(const Grammar& grammar, Bytes text, const BlockMasks* masks,
                           Bits starts) {
    size_t redone = 0;
    const auto is_at_boundary = [&] {
        const char32_t left = decode_utf8_before(text, redone).code;
        return is_boundary(grammar, {left, decode_utf8(text, redone).code});
    };
    const auto redo_from_before = [&](size_t at) {
        if (at < redone) return;
        if (text[at] == '\'' && contraction_size(text, at, /*any_case=*/true) == 0) return;
        redone = at == 0 ? 0 : starts.previous(at);
        do {
            const size_t end = o200k_piece_end(grammar, text, redone);
            while (++redone < end) starts.clear(redone);
            starts.set(end);
        } while (redone <= at || (redone < text.size() && !is_at_boundary()));
    };

    const uint64_t quotes_count = all_if(grammar.contractions);
    const auto words_of = [](const BlockMasks& in) { return in.letter() | in.of_class[kMark]; };
    const auto others_of = [&](const BlockMasks& in) {
        return non_space(in) & ~(words_of(in) | in.of_class[kNumber]);
    };
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks& here = masks[block];
        const uint64_t quotes = here.apostrophe & quotes_count;
        if ((quotes | here.of_class[kMark] | here.script) == 0) continue;
        const BlockMasks* previous = block > 0 ? &here - 1 : nullptr;
        const auto after = [&](const auto& mask_of) {
            return mask_of(here) << 1 | (previous == nullptr ? 0 : mask_of(*previous) >> 63);
        };
        const uint64_t exceptions = (quotes & after(words_of)) |
                                    (here.of_class[kMark] & after(others_of)) |
                                    (here.script & ~here.letter() & ~here.inside);
        for_each_bit(exceptions, block, redo_from_before);
    }
}

}  // namespace

void set_cl100k_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    with_best_instructions([&] { set_prefixed_word_starts<false>(grammar, text, masks, starts); });
}

void set_o200k_starts(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    with_best_instructions([&] {
        set_prefixed_word_starts<true>(grammar, text, masks, starts);
        redo_o200k_exceptions(grammar, text, masks, starts);
    });
}

bool is_boundary(const Grammar& grammar, Neighbours neighbours) {
    const auto [left, right] = neighbours;
    if (left == kInvalidChar || right == kInvalidChar) return false;
    if (grammar.han_apart && is_of_script(left, kHan) && is_of_script(right, kHan)) return false;
    const CharClass ending = class_of(left), starting = class_of(right);
    if (ending == kWhitespace) return false;
    if (ending == kNumber) return starting != kNumber;
    if (is_letter(ending)) return !is_letter(starting) && starting != kMark && right != '\'';
    return starting == kNumber || (starting == kWhitespace && right != '\r' && right != '\n');
}

}  // namespace tokmill
