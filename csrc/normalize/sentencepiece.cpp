#include "normalize/sentencepiece.h"

#include <functional>

namespace tokmill {
namespace {

bool is_space(char32_t code) { return code == ' ' || code == U'\u2581'; }

}  // namespace

SentencePieceRules::SentencePieceRules(Bytes char_map, const Options& options)
    : map_(char_map),
      later_bytes_(map_.later_bytes()),
      dummy_prefix_(options.dummy_prefix),
      squeezes_spaces_(options.squeezes_spaces) {
    for (const std::string& symbol : options.kept) {
        if (symbol.empty()) continue;
        const Bytes bytes = to_bytes(symbol);
        kept_[bytes[0]].push_back(symbol);
        for (const uint8_t byte : bytes.subspan(1)) later_bytes_.set(byte);
    }
    for (auto& symbols : kept_) std::ranges::sort(symbols, std::greater{}, &std::string::size);
}

CharMap::Rule SentencePieceRules::rule_for(Bytes text) const {
    for (const std::string& symbol : kept_[text[0]]) {
        if (to_chars(text).starts_with(symbol)) return {symbol.size(), to_bytes(symbol)};
    }
    if (const auto rule = map_.longest(text)) return *rule;
    const size_t size = decode_utf8(text, 0).size;
    return {size, text.first(size)};
}

Bytes SentencePieceRules::normalize(Bytes text, Follows follows, TextVersions& versions) const {
    Editor editor(versions, text);
    const bool starts_segment = follows != Follows::kCut;
    if (starts_segment && dummy_prefix_) editor.replace(0, 0, to_bytes(" "));
    bool drops_spaces = starts_segment && squeezes_spaces_;
    for (size_t at = 0; at < text.size();) {
        auto [size, replacement] = rule_for(text.subspan(at));
        while (drops_spaces && to_chars(replacement).starts_with(' ')) {
            replacement = replacement.subspan(1);
        }
        if (!replacement.empty()) drops_spaces = squeezes_spaces_ && replacement.back() == ' ';
        const bool is_same = replacement.data() == &text[at] ||
                             std::ranges::equal(replacement, text.subspan(at, size));
        if (!is_same) editor.replace(at, at + size, replacement);
        at += size;
    }
    return editor.finish();
}

// Later stages also judge the cut by these characters, so both must come through unchanged.
Cut SentencePieceRules::judge_cut(Neighbours& neighbours) const {
    const std::string left = to_utf8(neighbours.left), right = to_utf8(neighbours.right);
    const bool ends_rule = later_bytes_[to_bytes(left)[0]] || map_.longest(to_bytes(left));
    const bool joins_rule =
        later_bytes_[to_bytes(right)[0]] || map_.has_rule_starting_with(to_bytes(right));
    const bool squeezes = squeezes_spaces_ && neighbours.left == ' ';
    return ends_rule || joins_rule || squeezes ? Cut::kUnsafe : Cut::kHarmless;
}

Bytes TrimEnd::normalize(Bytes text, Follows, TextVersions&) const {
    size_t end = text.size();
    while (end > 0 && is_space(decode_utf8_before(text, end).code)) {
        end -= decode_utf8_before(text, end).size;
    }
    return text.first(end);
}

Cut TrimEnd::judge_cut(Neighbours& neighbours) const {
    return is_space(neighbours.left) ? Cut::kUnsafe : Cut::kHarmless;
}

}  // namespace tokmill
