// What tokenizers calls an Encoding: one row of a model's input, and the rows that overflow it.
#pragma once

#include <algorithm>
#include <map>

#include "layout/tokens.h"

namespace tokmill {

// The end of a row that is padded or truncated.
enum class Side : uint8_t { kRight, kLeft };

// Tokens that follow one another in a row, and have one type.
struct Run {
    SharedTokens tokens;
    size_t first = 0, size = 0;
    uint32_t type_id = 0;
    bool is_special = false, is_attended = true;
    bool repeats = false;  // the run repeats the token at `first`

    size_t index(size_t step) const { return repeats ? first : first + step; }
};

// The token that pads a row, with its type id and the side that it goes on.
struct PadToken {
    SharedTokens token;
    uint32_t type_id = 0;
    Side side = Side::kRight;
};

// A row of tokens, stored as runs, with the rows that overflow it.
struct Encoding {
    static Encoding of(SharedTokens tokens, uint32_t type_id, bool is_special = false);

    size_t size() const;

    // Calls visit(tokens, index) for each token in a range, until it returns false.
    template <class Visit>
    void for_each_in(Range range, Visit visit) const {
        size_t start = 0;
        for (const Run& run : runs) {
            for (size_t at = std::max(start, range.begin);
                 at < std::min(start + run.size, range.end); ++at) {
                if (!visit(*run.tokens, run.index(at - start))) return;
            }
            start += run.size;
        }
    }

    // Neither of these two changes the rows that overflow.
    void set_type(uint32_t type_id);
    void set_sequence(size_t number) { sequences[number] = {0, size()}; }

    // Each row that overflows repeats `stride` tokens. Throws TruncationError if those fill it.
    void truncate(size_t length, size_t stride, Side side, bool keeps_overflow);

    // Each row of this one is followed by each row of the other.
    void append(const Encoding& other, bool grows_spans = false);

    void pad(size_t length, const PadToken& pad_with);

    // The look-ups of tokenizers, with the same answers.
    Range range_of_sequence(size_t number) const;
    std::optional<size_t> token_to_sequence(size_t token) const;
    std::optional<Range> token_to_chars(size_t token) const;
    std::optional<uint32_t> token_to_word(size_t token) const;
    std::optional<Range> word_to_tokens(size_t word, size_t sequence) const;
    std::optional<Range> word_to_chars(size_t word, size_t sequence) const;
    std::optional<size_t> char_to_token(size_t position, size_t sequence) const;

    std::vector<Run> runs;
    std::map<size_t, Range> sequences;  // where the tokens of each text lie
    std::vector<Encoding> overflowing;

private:
    Encoding slice(Range range) const;
    Range span_at(size_t token) const;
    void append_row(const Encoding& other, bool grows_spans);
};

}  // namespace tokmill
