#include "normalize/precompiled.h"

#include "unicode/graphemes.h"

namespace tokmill {
namespace {

using tokenizers::grapheme_class;

constexpr size_t kLongGrapheme = 6;  // bytes

// The characters of class Prepend that are short enough to begin a short grapheme.
constexpr std::u32string_view kShortPrefixes =
    U"\x600\x601\x602\x603\x604\x605\x6DD\x70F\x890\x891\x8E2\xD4E";

// Writes replacements, with the alignments that tokenizers gives them.
class Writer {
public:
    Writer(const CharMap& map, Bytes text, TextVersions& versions)
        : draft(versions, text), map_(map), text_(text) {}

    void write_grapheme(size_t begin, size_t end) {
        if (end - begin >= kLongGrapheme || !replace(begin, end)) write_chars(begin, end);
    }

    void write_chars(size_t begin, size_t end) {
        while (begin < end) {
            const size_t next = begin + decode_utf8(text_, begin).size;
            if (!replace(begin, next)) draft.copy(begin, next);
            begin = next;
        }
    }

    // Takes back the last bytes that were written.
    void erase(size_t size) {
        draft.text.set_end(draft.text.data() + draft.text.size() - size);
        if (draft.sources != nullptr)
            draft.sources->set_end(draft.sources->data() + draft.text.size());
    }

    Bytes finish() {
        if (draft.sources != nullptr && dropped_at_start_ > 0) shift_sources();
        return draft.finish();
    }

    Draft draft;

private:
    // The new characters come from the old ones in turn, and any further ones from the last.
    bool replace(size_t begin, size_t end) {
        const std::optional<Bytes> replacement = map_.shortest(text_.subspan(begin, end - begin));
        if (!replacement) return false;
        if (replacement->empty()) note_dropped(begin, end);
        for (size_t at = 0, source = begin, next = begin; at < replacement->size();) {
            const size_t size = decode_utf8(*replacement, at).size;
            const bool is_further = next == end;
            if (!is_further) source = std::exchange(next, next + decode_utf8(text_, next).size);
            draft.append(replacement->subspan(at, size), source);
            further_ = is_further ? Range{draft.text.size() - size, draft.text.size()} : Range{};
            at += size;
        }
        return true;
    }

    // In tokenizers, a further character takes the place of a dropped one that follows it.
    void note_dropped(size_t begin, size_t end) {
        if (draft.text.empty()) dropped_at_start_ = end;
        if (draft.sources != nullptr && further_.end == draft.text.size()) {
            uint32_t* const sources = draft.sources->data();
            std::fill(sources + further_.begin, sources + further_.end,
                      static_cast<uint32_t>(begin));
        }
        further_ = {};
    }

    // tokenizers does not count characters that are dropped at the start, so every alignment is
    // that many too early.
    void shift_sources() {
        size_t true_source = dropped_at_start_, shifted = 0;
        for (uint32_t& source : std::span(draft.sources->data(), draft.sources->size())) {
            while (true_source + decode_utf8(text_, true_source).size <= source) {
                true_source += decode_utf8(text_, true_source).size;
                shifted += decode_utf8(text_, shifted).size;
            }
            source = static_cast<uint32_t>(shifted);
        }
    }

    const CharMap& map_;
    Bytes text_;
    Range further_{};  // the last character written, if it came from no old one of its own
    size_t dropped_at_start_ = 0;  // bytes
};

Grapheme class_before(Bytes text, size_t end) {
    return grapheme_class(decode_utf8_before(text, end).code);
}

}  // namespace

Precompiled::Precompiled(Bytes char_map)
    : map_(char_map), table_([this](char32_t code) { return replacement_of(code); }) {
    for (const char32_t prefix : kShortPrefixes)
        has_rule_for_a_prefix_ |= map_.has_rule_starting_with(to_bytes(to_utf8(prefix)));
}

std::optional<std::string> Precompiled::replacement_of(char32_t code) const {
    const Grapheme kind = grapheme_class(code);
    if (is_attached(kind) || kind == Grapheme::kPrepend || code == '\r') return std::nullopt;
    const std::string own = to_utf8(code);
    const Bytes replacement = map_.shortest(to_bytes(own)).value_or(to_bytes(own));
    if (replacement.empty() || decode_utf8(replacement, 0).size < replacement.size())
        return std::nullopt;
    return std::string(to_chars(replacement));
}

Bytes Precompiled::normalize(Bytes text, Follows, TextVersions& versions) const {
    Writer writer(map_, text, versions);
    for (size_t done = 0; done < text.size();) {
        const size_t at = table_.rewrite(text, done, writer.draft);
        if (at == text.size()) break;

        // The grapheme may have begun with the character before, which has been written.
        size_t begin = at;
        const Char previous = at > done ? decode_utf8_before(text, at) : Char{'\n', 0};
        if (is_attached(grapheme_class(decode_utf8(text, at).code)) &&
            grapheme_class(previous.code) != Grapheme::kControl) {
            begin -= previous.size;
            writer.erase(table_.replacement_of(previous.code).value_or(text.first(1)).size());
        }
        done = grapheme_end(text, begin);
        // Jamo go through the table, so the syllable may have begun earlier still.
        if (begin > 0 && continues_syllable(class_before(text, begin),
                                            grapheme_class(decode_utf8(text, begin).code))) {
            writer.write_chars(begin, done);
        } else {
            writer.write_grapheme(begin, done);
        }
    }
    return writer.finish();
}

Bytes Precompiled::normalize_without_table(Bytes text, TextVersions& versions) const {
    Writer writer(map_, text, versions);
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        end = grapheme_end(text, begin);
        writer.write_grapheme(begin, end);
    }
    return writer.finish();
}

// Later stages also judge the cut by these characters, so no combining mark may be able to change
// the right one.
Cut Precompiled::judge_cut(Neighbours& neighbours) const {
    const std::string right = to_utf8(neighbours.right);
    const bool may_change =
        map_.has_rule_starting_with(to_bytes(right)) && !map_.shortest(to_bytes(right));
    const bool may_be_joined =
        has_rule_for_a_prefix_ || neighbours.left == '\n' ||
        continues_syllable(grapheme_class(neighbours.left), grapheme_class(neighbours.right));
    return may_change || may_be_joined ? Cut::kUnsafe : table_.judge_cut(neighbours);
}

}  // namespace tokmill
