#include "pretokenize/grammar.h"

#include "base/errors.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

// The rule for white space before a word finds the last byte of a character, not its first.
void move_to_char_starts(const BlockMasks& masks, size_t block, Bytes text, Bits starts) {
    for_each_bit(starts.word(block) & masks.inside, block, [&](size_t at) {
        starts.clear(at);
        while (is_continuation(text[at])) --at;
        starts.set(at);
    });
}

// '(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
void mark_gpt2(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    const uint64_t isolate_digits = grammar.max_digits == 1 ? ~uint64_t{0} : 0;
    After after_letter, after_number, after_other, after_blank, after_space, after_quote;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks &here = masks[block], &next = masks[block + 1];
        const uint64_t letter = here.letter(), number = here.of_class[kNumber];
        const uint64_t blank = here.of_class[kWhitespace];
        const uint64_t other = here.present & ~(letter | number | blank);
        const auto non_space = [&](const BlockMasks& m) {
            return m.present & ~m.of_class[kWhitespace] & ~(m.of_class[kNumber] & isolate_digits);
        };

        // A run of one class is a piece, and takes one space before it.
        uint64_t found = (letter & ~after_letter(letter)) | (number & ~after_number(number)) |
                         (other & ~after_other(other));
        found &= ~after_space(here.space);
        found |= number & ~here.inside & isolate_digits;
        // A run of white space is a piece, less its last character if more text follows.
        found |= blank & (~after_blank(blank) | before(non_space(here), non_space(next)));
        starts.word(block) |= found;
        move_to_char_starts(here, block, text, starts);

        for_each_bit(after_quote(here.apostrophe & found) & letter, block, [&](size_t at) {
            if (const size_t size = contraction_size(text, at - 1, false)) {
                starts.clear(at);
                starts.set(at - 1 + size);
            }
        });
    }
}

void mark_digit_groups(size_t at, size_t max_digits, const BlockMasks* masks, Bits starts) {
    for (size_t digits = 0;; ++at) {
        const BlockMasks& here = masks[at / kBlockSize];
        if ((here.of_class[kNumber] >> at % kBlockSize & 1) == 0) return;
        if ((here.inside >> at % kBlockSize & 1) != 0) continue;
        if (digits++ == max_digits) {
            starts.set(at);
            digits = 1;
        }
    }
}

// cl100k: contraction | [^\r\n\p{L}\p{N}]?\p{L}+ | \p{N}{1,3} | ?[^\s\p{L}\p{N}]+[\r\n]* |
//         \s*[\r\n] | \s+(?!\S) | \s+
// o200k (kCased) is the same, except that words hold marks and end where lower case turns to
// upper, slashes join the line breaks after punctuation, and contractions end words.
template <bool kCased>
void mark_prefixed_words(const Grammar& grammar, Bytes text, const BlockMasks* masks, Bits starts) {
    After after_word, after_number, after_other, after_punct, after_gap, after_space, after_blank;
    After after_punct_start, after_break, after_quote, after_lower, after_undecided;
    RunFollower tails, prefixes, indents, lower_runs, upper_runs;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks &here = masks[block], &next = masks[block + 1];
        const uint64_t word = here.letter() | (kCased ? here.of_class[kMark] : 0);
        const uint64_t number = here.of_class[kNumber], white = here.of_class[kWhitespace];
        const uint64_t other = here.present & ~(word | number | white);
        const uint64_t blank = white & ~here.newline;

        // Punctuation takes one space before it, and a tail of line breaks.
        const uint64_t tail =
            tails.fill(here.newline & after_other(other), here.newline | (kCased ? here.slash : 0));
        const uint64_t punct = other & ~tail;
        const uint64_t punct_start = punct & ~after_punct(punct) & ~after_space(here.space);

        // A word takes the blank before it, or punctuation that would be a piece of one character.
        const uint64_t prefixed =
            after_blank(blank) | prefixes.past(after_punct_start(punct_start), here.inside);
        const uint64_t number_start = number & ~after_number(number);
        uint64_t found = punct_start | number_start | (word & ~after_word(word) & ~prefixed);

        // White space breaks after its last line break, and before its last blank. An indent is
        // marked on trust, and taken back if it leads to another line break.
        const uint64_t gap = white & ~tail;
        const uint64_t indent = blank & after_break(here.newline & ~tail);
        const uint64_t next_non_space = next.present & ~next.of_class[kWhitespace];
        found |= (gap & ~after_gap(gap)) | indent;
        found |= blank & before(here.present & ~white, next_non_space);
        uint64_t take_back = indents.past(indent, blank) &
                             (here.newline | (grammar.whole_trailing_space ? ~here.present : 0));

        if constexpr (kCased) {
            // Caseless letters count as lower case once a word has any. Before that, capitals that
            // follow them start a piece only if the word ends with those capitals.
            const uint64_t upper = here.of_class[kUpper];
            const uint64_t lower = lower_runs.fill(here.of_class[kLower], word & ~upper);
            const uint64_t capitals = upper & after_undecided(word & ~upper & ~lower);
            found |= (upper & after_lower(lower)) | capitals;
            take_back |= upper_runs.past(capitals, upper) & word;
        }

        starts.word(block) |= found;
        move_to_char_starts(here, block, text, starts);
        for_each_bit(take_back, block, [&](size_t at) { starts.clear(starts.previous(at)); });
        for_each_bit(number_start & before(number, next.of_class[kNumber], grammar.max_digits),
                     block,
                     [&](size_t at) { mark_digit_groups(at, grammar.max_digits, masks, starts); });
        if constexpr (!kCased) {
            for_each_bit(after_quote(here.apostrophe & punct_start) & word, block, [&](size_t at) {
                starts.set(at - 1 + contraction_size(text, at - 1, true));
            });
        }
    }
}

// In o200k, a contraction or a mark after punctuation changes how all that follows is read. Both
// are rare, so those stretches are split again by the plain matcher, up to the next safe cut.
void redo_o200k_exceptions(const Grammar& grammar, Bytes text, const BlockMasks* masks,
                           Bits starts) {
    After after_word, after_other;
    size_t redone = 0;
    for (size_t block = 0; block < block_count(text.size()); ++block) {
        const BlockMasks& here = masks[block];
        const uint64_t word = here.letter() | here.of_class[kMark];
        const uint64_t other =
            here.present & ~(word | here.of_class[kNumber] | here.of_class[kWhitespace]);
        const uint64_t suspects =
            (here.apostrophe & after_word(word)) | (here.of_class[kMark] & after_other(other));
        for_each_bit(suspects, block, [&](size_t at) {
            if (at < redone || (text[at] == '\'' && contraction_size(text, at, true) == 0)) return;
            redone = starts.previous(at);
            do {
                const size_t end = o200k_piece_end(grammar, text, redone);
                while (++redone < end) starts.clear(redone);
                starts.set(end);
            } while (redone < text.size() && !is_safe_cut(decode_utf8_before(text, redone).code,
                                                          decode_utf8(text, redone).code));
        });
    }
}

}  // namespace

GrammarSplit::GrammarSplit(Grammar grammar) : grammar_(grammar) {
    const bool is_gpt2 = grammar.family == Grammar::kGpt2;
    if (is_gpt2 ? grammar.max_digits > 1 : grammar.max_digits == 0 || grammar.max_digits > 3) {
        throw InputError("this grammar cannot group digits so");
    }
}

void GrammarSplit::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    const BlockMasks* masks = pieces.masks();
    switch (grammar_.family) {
        case Grammar::kGpt2:
            return mark_gpt2(grammar_, text, masks, pieces.starts());
        case Grammar::kCl100k:
            return mark_prefixed_words<false>(grammar_, text, masks, pieces.starts());
        case Grammar::kO200k:
            mark_prefixed_words<true>(grammar_, text, masks, pieces.starts());
            return redo_o200k_exceptions(grammar_, text, masks, pieces.starts());
    }
}

Cut GrammarSplit::judge_cut(Neighbours& neighbours) const {
    return is_safe_cut(neighbours.left, neighbours.right) ? Cut::kBoundary : Cut::kUnsafe;
}

bool is_safe_cut(char32_t left, char32_t right) {
    if (left == kInvalidChar || right == kInvalidChar) return false;
    const CharClass ending = class_of(left), starting = class_of(right);
    if (ending == kWhitespace) return false;
    if (ending == kNumber) return starting != kNumber;
    if (is_letter(ending)) return !is_letter(starting) && starting != kMark && right != '\'';
    return starting == kNumber || (starting == kWhitespace && right != '\r' && right != '\n');
}

size_t contraction_size(Bytes text, size_t at, bool any_case) {
    const auto letter = [&](size_t i) {
        const int byte = at + i < text.size() ? text[at + i] : 0;
        return any_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    };
    if (letter(0) != '\'') return 0;
    const int first = letter(1), second = letter(2);
    if (first == 's' || first == 'd' || first == 'm' || first == 't') return 2;
    if ((first == 'l' && second == 'l') || ((first == 'v' || first == 'r') && second == 'e')) {
        return 3;
    }
    // The long s, U+017F, is an s when case is ignored.
    return any_case && first == 0xC5 && second == 0xBF ? 3 : 0;
}

}  // namespace tokmill
