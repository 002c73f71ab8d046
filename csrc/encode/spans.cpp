#include "encode/spans.h"

namespace tokmill {
namespace {

template <class IsSpace>
Spaces count_spaces(Bytes text, IsSpace is_space) {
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

// To tokenizers, GPT-2's character for a space counts as a space in any model.
bool looks_like_space(char32_t code) { return class_of(code) == kWhitespace || code == U'\x120'; }

[[noreturn]] void throw_inconsistent() {
    throw InputError("the widths of this vocabulary's tokens do not add up to those of the words");
}

}  // namespace

uint32_t SpanFinder::learn_widths(TokenId id) {
    const auto width = [&](bool starts_piece) {
        const size_t found = model_.width_of(id, starts_piece);
        return found == 0 || found > kMustLocate ? kMustLocate : static_cast<uint32_t>(found);
    };
    const uint32_t widths = width(/*starts_piece=*/false) << 16 | width(/*starts_piece=*/true);
    if (id >= kMaxTokens) return widths;
    if (id >= widths_.size()) widths_.resize(id + 1, kNotKnown);
    return widths_[id] = widths;
}

TokenSpan SpanFinder::span_of(Bytes text, uint32_t word, bool is_named_by_text) const {
    const auto start = static_cast<uint32_t>(splitter_.slice_start());
    const uint32_t* const alignments = splitter_.alignments(text.data());
    TokenSpan span{start + alignments[0], start + alignments[text.size() - 1] + 1, word};
    span.is_named_by_text = is_named_by_text;
    if (!is_named_by_text) return span;
    span.spaces = spaces_of_name(text);
    if (texts_ != nullptr) texts_->emplace_back(to_chars(text));
    return span;
}

// Asks the model for one piece's spans, and returns its number of tokens. `ids` starts with the
// piece's ids.
size_t SpanFinder::locate(Bytes piece, uint32_t word, std::span<const TokenId> ids,
                          TokenSpan* spans, Call& call) {
    if (!locator_) locator_ = model_.make_worker();
    const std::vector<Range> ranges = locator_->locate(piece, call);
    if (ranges.size() > ids.size()) throw_inconsistent();
    for (size_t i = 0; i < ranges.size(); ++i) {
        const Bytes text = piece.first(ranges[i].end).subspan(ranges[i].begin);
        spans[i] = span_of(text, word, model_.is_named_by_text(ids[i]));
        if (spans[i].is_named_by_text && model_.names_bytes())
            spans[i].spaces = count_spaces(text, [](char32_t code) { return code == ' '; });
    }
    return ranges.size();
}

void SpanFinder::add_pieces(const PieceList& pieces, std::span<const TokenId> ids, Call& call) {
    const uint32_t* const alignments = splitter_.alignments(pieces.text);
    const auto start = static_cast<uint32_t>(splitter_.slice_start());
    const Bits word_starts = splitter_.word_starts();
    TokenSpan* const spans = spans_->room(ids.size());

    uint32_t words[kMaxPiecesAtOnce + 1];
    uint32_t count = words_;
    for (size_t piece = 0; piece < pieces.count; ++piece) {
        count += word_starts.test(pieces.begins[piece]) ? 1 : 0;
        words[piece] = count - 1;
    }
    words_ = count;

    // There is one loop over all the tokens, since a loop for each piece would be mispredicted at
    // its end.
    size_t token = 0, piece = 0, first_token = 0;
    for (uint32_t done = 0; token < ids.size() && piece < pieces.count;) {
        const uint32_t width = widths_of(ids[token]) >> (done == 0 ? 0 : 16) & kMustLocate;
        const uint32_t begin = pieces.begins[piece], size = pieces.ends[piece] - begin;
        if (width == kMustLocate || done + width > size) [[unlikely]] {
            token = first_token + locate(pieces[piece], words[piece], ids.subspan(first_token),
                                         spans + first_token, call);
            done = size;
        } else {
            spans[token++] = {start + alignments[begin + done],
                              start + alignments[begin + done + width - 1] + 1, words[piece]};
            done += width;
        }
        const uint32_t goes_on = 0 - static_cast<uint32_t>(done < size);
        done &= goes_on;
        piece += goes_on + 1;
        first_token = token - ((token - first_token) & goes_on);
    }
    if (token != ids.size()) throw_inconsistent();
    spans_->set_end(spans + token);
}

void SpanFinder::add_token(Bytes text) {
    TokenSpan span = span_of(text, words_++, /*is_named_by_text=*/true);
    span.is_added = true;
    spans_->push_back(span);
}

Range Trimming::trim(const TokenSpan& span, TokenId id, bool is_first,
                     const Decoder& decoder) const {
    const auto is_space = [&](char32_t code) {
        return code == ' ' ? !has_space_symbol : !is_byte_level && looks_like_space(code);
    };
    const bool goes_by_bytes = !span.is_named_by_text && !decoder.is_byte_token(id);
    const Spaces spaces =
        goes_by_bytes ? count_spaces(decoder.token_bytes().at(id), is_space) : span.spaces;
    return without_spaces({span.begin, span.end}, spaces, is_first, spares_first_space);
}

Spaces spaces_of_name(Bytes name) { return count_spaces(name, looks_like_space); }

Range without_spaces(Range span, Spaces spaces, bool is_first, bool spares_first_space) {
    const bool is_spared =
        spares_first_space && (is_first || span.begin == 0) && spaces.leading == 1;
    const size_t begin = std::min(span.begin + (is_spared ? 0 : spaces.leading), span.end);
    const size_t trailing = spaces.trailing <= span.end ? spaces.trailing : 0;
    return {begin, std::max(span.end - trailing, begin)};
}

}  // namespace tokmill
