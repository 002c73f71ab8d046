// The rules that several families share. In the examples, · is a space and ¶ a line break.
#pragma once

#include "pretokenize/bit_stream.h"
#include "pretokenize/char_masks.h"
#include "unicode/utf8.h"

namespace tokmill {

// A rule that looks ahead finds the last byte of a character, not its first.
inline void move_to_char_starts(const BlockMasks& masks, size_t block, Bytes text, Bits starts) {
    for_each_bit(starts.word(block) & masks.inside, block, [&](size_t at) {
        starts.clear(at);
        while (is_continuation(text[at])) --at;
        starts.set(at);
    });
}

// Clears the last start before each position. It undoes starts that were set tentatively.
inline void retract_starts(uint64_t positions, size_t block, Bits starts) {
    for_each_bit(positions, block, [&](size_t at) { starts.clear(starts.previous(at)); });
}

// \s*[\r\n]+|\s+(?!\S)|\s+ : white space breaks after its last line break, and before its last
// blank. An indent gets a tentative start, which is retracted if it leads to another line break.
//
//     text           a·¶··¶···b
//     run starts     .1........
//     indents        ...1..1...
//     last blanks    ........1.
//     retract        .....1....    clears the indent before it
class WhiteSpaceRule {
public:
    struct Found {
        uint64_t starts;
        uint64_t indent_ends;  // to be retracted where this is a line break
    };

    // `white` is without what other rules have taken. `before_text` has each byte whose next is in
    // the same piece of any earlier split, and is not white space.
    Found operator()(uint64_t white, uint64_t newline, uint64_t before_text) {
        const uint64_t blank = white & ~newline;
        const uint64_t run_starts = white & ~after_white_(white);
        const uint64_t indents = blank & after_newline_(white & newline);
        return {run_starts | indents | (blank & before_text), indents_.past(indents, blank)};
    }

private:
    After after_white_, after_newline_;
    RunFollower indents_;
};

// \p{N}{1,n}
class DigitRule {
public:
    DigitRule(size_t max_digits, const BlockMasks* masks, Bits starts)
        : max_digits_(max_digits), masks_(masks), starts_(starts) {}

    // Returns the starts that masks can show. Longer runs are counted out one by one.
    uint64_t operator()(size_t block) {
        const uint64_t number = masks_[block].of_class[kNumber];
        if (max_digits_ == 1) return number & ~masks_[block].inside;
        const uint64_t run_starts = number & ~after_number_(number);
        if (max_digits_ == 0) return run_starts;
        const uint64_t next = masks_[block + 1].of_class[kNumber];
        const uint64_t long_runs = run_starts & before(number, next) &
                                   before(number, next, static_cast<unsigned>(max_digits_));
        for_each_bit(long_runs, block, [&](size_t at) { set_group_starts(at); });
        return run_starts;
    }

private:
    void set_group_starts(size_t at) const {
        for (size_t digits = 0;; ++at) {
            const BlockMasks& here = masks_[at / kBlockSize];
            if ((here.of_class[kNumber] >> at % kBlockSize & 1) == 0) return;
            if ((here.inside >> at % kBlockSize & 1) != 0) continue;
            if (digits++ == max_digits_) {
                starts_.set(at);
                digits = 1;
            }
        }
    }

    size_t max_digits_;
    const BlockMasks* masks_;
    Bits starts_;
    After after_number_;
};

// The size of the contraction ('s, 'll, ...) at `at`, or 0.
inline size_t contraction_size(Bytes text, size_t at, bool any_case) {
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
