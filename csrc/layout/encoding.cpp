#include "layout/encoding.h"

#include <utility>

#include "base/errors.h"

namespace tokmill {
namespace {

constexpr size_t kMaxPaddedLength = size_t{1} << 32;

}  // namespace

Encoding Encoding::of(SharedTokens tokens, uint32_t type_id, bool is_special) {
    const size_t size = tokens->ids().size();
    Encoding encoding;
    encoding.runs.push_back({std::move(tokens), 0, size, type_id, is_special});
    return encoding;
}

size_t Encoding::size() const {
    size_t total = 0;
    for (const Run& run : runs) total += run.size;
    return total;
}

void Encoding::set_type(uint32_t type_id) {
    for (Run& run : runs) run.type_id = type_id;
}

Encoding Encoding::slice(Range range) const {
    Encoding part;
    size_t start = 0;
    for (const Run& run : runs) {
        const size_t begin = std::max(start, range.begin);
        const size_t end = std::min(start + run.size, range.end);
        if (begin < end) {
            Run& kept = part.runs.emplace_back(run);
            kept.first = run.index(begin - start);
            kept.size = end - begin;
        }
        start += run.size;
    }
    return part;
}

void Encoding::truncate(size_t length, size_t stride, Side side, bool keeps_overflow) {
    const size_t total = size();
    if (total <= length) return;
    if (length == 0) {
        Encoding whole = std::exchange(*this, {});
        if (keeps_overflow) overflowing.push_back(std::move(whole));
        return;
    }
    if (stride >= length) {
        throw TruncationError("`stride` must be less than the " + std::to_string(length) +
                              " tokens that there is room for beside the special ones");
    }
    const auto window_at = [&](size_t start) {
        const size_t end = std::min(start + length, total);
        return slice(side == Side::kRight ? Range{start, end} : Range{total - end, total - start});
    };
    Encoding kept = window_at(0);
    const size_t step = length - stride;
    for (size_t start = step; keeps_overflow && start + stride < total; start += step)
        kept.overflowing.push_back(window_at(start));
    *this = std::move(kept);
}

void Encoding::append_row(const Encoding& other, bool grows_spans) {
    const size_t start = size();
    for (const auto& [number, range] : other.sequences)
        sequences[number] = {start + range.begin, start + range.end};
    const size_t distance = grows_spans && start > 0 ? span_at(start - 1).end : 0;
    for (const Run& run : other.runs) {
        Run& added = runs.emplace_back(run);
        if (distance > 0) added.tokens = shifted(run.tokens, distance);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
void Encoding::append(const Encoding& other, bool grows_spans) {
    if (other.overflowing.empty()) {
        for (Encoding& row : overflowing) row.append(other, grows_spans);
        return append_row(other, grows_spans);
    }
    std::vector<Encoding> rows;
    for (const Encoding& first : overflowing) {
        rows.emplace_back(first).append(other, grows_spans);
        for (const Encoding& second : other.overflowing)
            rows.emplace_back(first).append(second, grows_spans);
    }
    for (const Encoding& second : other.overflowing)
        rows.emplace_back(*this).append(second, grows_spans);
    overflowing = std::move(rows);
    append_row(other, grows_spans);
}

// NOLINTNEXTLINE(misc-no-recursion)
void Encoding::pad(size_t length, const PadToken& pad_with) {
    if (length > kMaxPaddedLength)
        throw InputError("padding is over the limit of 4 billion tokens");
    for (Encoding& row : overflowing) row.pad(length, pad_with);
    if (size() >= length) return;
    const Run padding{.tokens = pad_with.token,
                      .size = length - size(),
                      .type_id = pad_with.type_id,
                      .is_special = true,
                      .is_attended = false,
                      .repeats = true};
    if (pad_with.side == Side::kRight) return runs.push_back(padding);
    runs.insert(runs.begin(), padding);
    for (auto& [number, range] : sequences)
        range = {range.begin + padding.size, range.end + padding.size};
}

Range Encoding::span_at(size_t token) const {
    Range span{};
    for_each_in({token, token + 1}, [&](const Tokens& tokens, size_t index) {
        span = tokens.span(index);
        return false;
    });
    return span;
}

Range Encoding::range_of_sequence(size_t number) const {
    const auto found = sequences.find(number);
    return found != sequences.end() ? found->second : Range{0, size()};
}

std::optional<size_t> Encoding::token_to_sequence(size_t token) const {
    if (token > size()) return std::nullopt;
    if (sequences.empty()) return 0;
    for (const auto& [number, range] : sequences) {
        if (token >= range.begin && token < range.end) return number;
    }
    return std::nullopt;
}

std::optional<Range> Encoding::token_to_chars(size_t token) const {
    if (token >= size() || !token_to_sequence(token)) return std::nullopt;
    return span_at(token);
}

std::optional<uint32_t> Encoding::token_to_word(size_t token) const {
    std::optional<uint32_t> word;
    if (!token_to_sequence(token)) return word;
    for_each_in({token, token + 1}, [&](const Tokens& tokens, size_t index) {
        word = tokens.word(index);
        return false;
    });
    return word;
}

std::optional<Range> Encoding::word_to_tokens(size_t word, size_t sequence) const {
    const Range range = range_of_sequence(sequence);
    std::optional<Range> found;
    size_t at = range.begin;
    for_each_in(range, [&](const Tokens& tokens, size_t index) {
        const std::optional<uint32_t> here = tokens.word(index);
        if (here == word) found = Range{found ? found->begin : at, at + 1};
        ++at;
        return here <= word;
    });
    return found;
}

std::optional<Range> Encoding::word_to_chars(size_t word, size_t sequence) const {
    const std::optional<Range> tokens = word_to_tokens(word, sequence);
    if (!tokens) return std::nullopt;
    return Range{span_at(tokens->begin).begin, span_at(tokens->end - 1).end};
}

std::optional<size_t> Encoding::char_to_token(size_t position, size_t sequence) const {
    const Range range = range_of_sequence(sequence);
    std::optional<size_t> found;
    size_t at = range.begin;
    for_each_in(range, [&](const Tokens& tokens, size_t index) {
        const Range span = tokens.span(index);
        if (position >= span.begin && position < span.end) found = at;
        ++at;
        return !found;
    });
    return found;
}

}  // namespace tokmill
