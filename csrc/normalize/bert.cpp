#include "normalize/bert.h"

#include "unicode/tokenizers_chars.h"

namespace tokmill {
namespace {

// tokenizers leaves out U+2B820 to U+2B91F.
bool is_cjk(char32_t code) {
    constexpr Range kBlocks[] = {{0x3400, 0x4DC0},   {0x4E00, 0xA000},   {0xF900, 0xFB00},
                                 {0x20000, 0x2A6E0}, {0x2A700, 0x2B820}, {0x2B920, 0x2CEB0},
                                 {0x2F800, 0x2FA20}};
    return std::ranges::any_of(
        kBlocks, [&](const Range& block) { return code >= block.begin && code < block.end; });
}

}  // namespace

BertNormalizer::BertNormalizer(const Options& options)
    : options_(options),
      all_([this](char32_t code) { return replacement_of(code); }),
      first_pass_([this](char32_t code) { return before_nfd(code); }),
      last_pass_([this](char32_t code) { return after_nfd(code); }) {}

std::string BertNormalizer::before_nfd(char32_t code) const {
    if (options_.cleans && tokenizers::is_control(code)) return "";
    if (options_.cleans && class_of(code) == kWhitespace) return " ";
    const std::string space(options_.spaces_cjk && is_cjk(code) ? 1 : 0, ' ');
    return space + to_utf8(code) + space;
}

std::string BertNormalizer::after_nfd(char32_t code) const {
    if (options_.strips_accents && tokenizers::is_nonspacing_mark(code)) return "";
    return options_.lowercases ? lower_cased(code) : to_utf8(code);
}

// Nearly every mark that NFD could reorder is dropped right after it, so its order does not matter.
std::optional<std::string> BertNormalizer::replacement_of(char32_t code) const {
    const std::string cleaned = before_nfd(code);
    std::string replacement;
    for (size_t at = 0; at < cleaned.size();) {
        const Char next = decode_utf8(to_bytes(cleaned), at);
        if (next.code == kInvalidChar) return std::nullopt;  // a surrogate, which no text has
        const std::u32string parts =
            options_.strips_accents ? decomposed(next.code) : std::u32string{next.code};
        for (const char32_t part : parts) {
            const std::string kept = after_nfd(part);
            if (options_.strips_accents && !kept.empty() && combining_class(part) != 0)
                return std::nullopt;
            replacement += kept;
        }
        at += next.size;
    }
    return replacement;
}

Bytes BertNormalizer::normalize(Bytes text, Follows follows, TextVersions& versions) const {
    Draft draft(versions, text);
    if (all_.rewrite(text, 0, draft) == text.size()) return draft.finish();
    return normalize_in_passes(text, follows, versions);
}

Bytes BertNormalizer::normalize_in_passes(Bytes text, Follows follows,
                                          TextVersions& versions) const {
    text = first_pass_.normalize(text, follows, versions);
    if (options_.strips_accents) text = nfd_.normalize(text, follows, versions);
    return last_pass_.normalize(text, follows, versions);
}

}  // namespace tokmill
