#include "encode/spans.h"

namespace tokmill {
namespace {

// Returns how many characters at the start of a text are spaces, and how many at its end.
template <class IsSpace>
std::pair<uint32_t, uint32_t> count_spaces(Bytes text, IsSpace is_space) {
    uint32_t leading = 0, trailing = 0;
    for (size_t at = 0; at < text.size(); ++leading) {
        const Char next = decode_utf8(text, at);
        if (!is_space(next.code)) break;
        at += next.size;
    }
    for (size_t end = text.size(); end > 0; ++trailing) {
        const Char last = decode_utf8_before(text, end);
        if (!is_space(last.code)) break;
        end -= last.size;
    }
    return {leading, trailing};
}

// To tokenizers, GPT-2's letter for a space is one in any model.
bool looks_like_space(char32_t code) { return class_of(code) == kWhitespace || code == U'\x120'; }

}  // namespace

uint16_t SpanFinder::learn_width(TokenId id, bool starts_piece) {
    const size_t found = model_.width_of(id, starts_piece);
    const auto width =
        found == 0 || found > kMustLocate ? kMustLocate : static_cast<uint16_t>(found);
    if (id >= kMaxTokens) return width;
    const size_t index = 2 * size_t{id} + (starts_piece ? 1 : 0);
    if (index >= widths_.size()) widths_.resize(index + 1, kNotKnown);
    return widths_[index] = width;
}

std::vector<Range> SpanFinder::locate(Bytes piece, Call& call) {
    if (!locator_) locator_ = model_.make_worker();
    return locator_->locate(piece, call);
}

void SpanFinder::add_pieces(const PieceList& pieces, std::span<const TokenId> ids, Call& call) {
    const uint32_t* const origins = splitter_.origins(pieces.text);
    const auto start = static_cast<uint32_t>(splitter_.slice_start());
    const Bits word_starts = splitter_.word_starts();
    TokenSpan* const spans = spans_->room(ids.size());
    uint32_t words = words_;
    const auto span_of = [&](size_t begin, size_t end) {
        return TokenSpan{start + origins[begin], start + origins[end - 1] + 1, words - 1};
    };

    size_t token = 0;
    for (size_t i = 0; i < pieces.count; ++i) {
        const size_t begin = pieces.begins[i], end = pieces.ends[i], first_token = token;
        words += word_starts.test(begin) ? 1 : 0;
        size_t at = begin;
        do {
            const size_t width =
                token < ids.size() ? width_of(ids[token], at == begin) : kMustLocate;
            if (width == kMustLocate || at + width > end) [[unlikely]]
                break;
            spans[token++] = span_of(at, at + width);
            at += width;
        } while (at < end);
        if (at == end) [[likely]]
            continue;

        token = first_token;
        for (const Range& range : locate(pieces[i], call)) {
            if (token < ids.size())
                spans[token++] = span_of(begin + range.begin, begin + range.end);
        }
    }
    if (token != ids.size())
        throw InputError("the widths of this vocabulary's tokens do not add up");
    spans_->set_end(spans + token);
    words_ = words;
}

void SpanFinder::add_token(Bytes text) {
    const auto start = static_cast<uint32_t>(splitter_.slice_start());
    const uint32_t* const origins = splitter_.origins(text.data());
    const auto [leading, trailing] = count_spaces(text, looks_like_space);
    spans_->push_back({start + origins[0], start + origins[text.size() - 1] + 1, words_++, leading,
                       trailing, true});
}

Range Trimming::trim(const TokenSpan& span, TokenId id, bool is_first,
                     const Decoder& decoder) const {
    const auto is_space = [&](char32_t code) {
        return code == ' ' ? !has_space_mark : !is_byte_level && looks_like_space(code);
    };
    std::pair spaces(span.leading_spaces, span.trailing_spaces);
    if (!span.is_added && !decoder.is_byte_token(id))
        spaces = count_spaces(decoder.token_bytes().at(id), is_space);

    const bool is_spared = spares_first_space && (is_first || span.begin == 0) && spaces.first == 1;
    const size_t begin = std::min(span.begin + (is_spared ? 0 : spaces.first), span.end);
    const size_t trailing = spaces.second <= span.end ? spaces.second : 0;
    return {begin, std::max(span.end - trailing, begin)};
}

}  // namespace tokmill
