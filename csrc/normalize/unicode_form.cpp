#include "normalize/unicode_form.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "unicode/tokenizers_chars.h"

namespace tokmill {
namespace {

// A character's canonical combining class.
struct CombiningClass {
    char32_t code;
    uint8_t order;
};

// A character's canonical decomposition into one or two characters.
struct Decomposition {
    char32_t code, first, second;  // second is 0 where one character stands for another
    bool composes;
};

#include "normalize/nfc_table.inc"

// Hangul syllables are composed by arithmetic: see section 3.12 of the Unicode Standard.
constexpr char32_t kFirstSyllable = 0xAC00, kFirstLead = 0x1100, kFirstVowel = 0x1161;
constexpr char32_t kNoTrail = 0x11A7;
constexpr char32_t kLeads = 19, kVowels = 21, kTrails = 28;
constexpr char32_t kSyllables = kLeads * kVowels * kTrails;

uint64_t pair_of(const Decomposition& entry) { return uint64_t{entry.first} << 32 | entry.second; }

const std::vector<Decomposition> kCompositions = [] {
    std::vector<Decomposition> pairs;
    std::ranges::copy_if(kDecompositions, std::back_inserter(pairs), &Decomposition::composes);
    std::ranges::sort(pairs, {}, pair_of);
    return pairs;
}();

constexpr char32_t kLastAffected = 0x2FFFF;

// Whether a mark or a Hangul letter that follows could make it another character.
bool can_change_with_next(char32_t code) {
    if (code - kFirstLead < kLeads || code - kFirstSyllable < kSyllables) return true;
    return std::ranges::binary_search(kCompositions, code, {}, &Decomposition::first) ||
           std::ranges::binary_search(kDecompositions, code, {}, &Decomposition::code);
}

// A character on its way to a normal form, with how many of the text's characters it takes the
// place of.
struct NormalChar {
    char32_t code;
    uint32_t replaces;

    uint8_t order() const { return combining_class(code); }
};

void decompose(NormalChar given, std::vector<NormalChar>& out) {
    if (const char32_t syllable = given.code - kFirstSyllable; syllable < kSyllables) {
        out.push_back({kFirstLead + syllable / (kVowels * kTrails), given.replaces});
        out.push_back({kFirstVowel + syllable / kTrails % kVowels, 0});
        if (syllable % kTrails != 0) out.push_back({kNoTrail + syllable % kTrails, 0});
        return;
    }
    const auto* found =
        std::ranges::lower_bound(kDecompositions, given.code, {}, &Decomposition::code);
    if (found == std::end(kDecompositions) || found->code != given.code)
        return out.push_back(given);
    decompose({found->first, given.replaces}, out);
    if (found->second != 0) decompose({found->second, 0}, out);
}

void decompose_for_compatibility(char32_t code, std::vector<NormalChar>& out) {
    const Bytes full = to_bytes(tokenizers::compatibility_decomposition(code));
    if (full.empty()) return decompose({code, 1}, out);
    for (size_t at = 0; at < full.size(); at += decode_utf8(full, at).size)
        out.push_back({decode_utf8(full, at).code, at == 0 ? 1U : 0U});
}

// Returns 0 if the two do not compose.
char32_t compose(char32_t first, char32_t second) {
    if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
        return kFirstSyllable + ((first - kFirstLead) * kVowels + second - kFirstVowel) * kTrails;
    }
    const char32_t syllable = first - kFirstSyllable;
    if (syllable < kSyllables && syllable % kTrails == 0 && second - kNoTrail - 1 < kTrails - 1) {
        return first + second - kNoTrail;
    }
    const uint64_t pair = pair_of({0, first, second, true});
    const auto found = std::ranges::lower_bound(kCompositions, pair, {}, pair_of);
    return found != kCompositions.end() && pair_of(*found) == pair ? found->code : 0;
}

// `cluster` is valid UTF-8 with no boundary inside.
void decompose_cluster(Bytes cluster, bool for_compatibility, std::vector<NormalChar>& chars) {
    chars.clear();
    for (size_t at = 0; at < cluster.size();) {
        const Char next = decode_utf8(cluster, at);
        for_compatibility ? decompose_for_compatibility(next.code, chars)
                          : decompose({next.code, 1}, chars);
        at += next.size;
    }
    for (auto marks = chars.begin(); marks != chars.end();) {
        const auto end = std::ranges::find(marks + 1, chars.end(), 0, &NormalChar::order);
        if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, &NormalChar::order);
        marks = end;
    }
}

void compose_all(std::vector<NormalChar>& chars) {
    size_t kept = 0;
    std::optional<size_t> starter;
    for (const NormalChar each : chars) {
        const uint8_t order = each.order();
        if (starter && (*starter + 1 == kept || chars[kept - 1].order() < order)) {
            NormalChar& base = chars[*starter];
            if (const char32_t joined = compose(base.code, each.code)) {
                base = {joined, base.replaces + each.replaces};
                continue;
            }
        }
        if (order == 0) starter = kept;
        chars[kept++] = each;
    }
    chars.resize(kept);
}

// As in tokenizers, `chars` take the place of the characters from `at` on in turn, however they
// were reordered. One that replaces none comes from the character before it.
void replace_cluster(Bytes text, size_t at, std::span<const NormalChar> chars, Editor& editor) {
    for (size_t last = at; const NormalChar& each : chars) {
        const size_t begin = at;
        for (uint32_t count = 0; count < each.replaces; ++count) {
            last = at;
            at += decode_utf8(text, at).size;
        }
        uint8_t bytes[4];
        const Bytes normal(bytes, encode_utf8(each.code, bytes));
        if (std::ranges::equal(normal, text.subspan(begin, at - begin))) continue;
        editor.replace(begin, at, normal, each.replaces > 0 ? begin : last);
    }
}

// The top bit of each of eight bytes that starts a character which a form might affect. None of
// ASCII is, nor any from U+4000 to U+9FFF, which start with E4 to E9.
uint64_t candidate_leads(uint64_t bytes) {
    constexpr uint64_t kOnes = 0x0101010101010101, kTops = kOnes * 0x80;
    const uint64_t sevens = bytes & ~kTops;
    const uint64_t from_e4 = sevens + kOnes * (0x100 - 0xE4),
                   past_e9 = sevens + kOnes * (0xFF - 0xE9);
    return bytes & bytes << 1 & ~(from_e4 & ~past_e9) & kTops;
}

}  // namespace

uint8_t combining_class(char32_t code) {
    const auto* found =
        std::ranges::lower_bound(kCombiningClasses, code, {}, &CombiningClass::code);
    return found != std::end(kCombiningClasses) && found->code == code ? found->order : 0;
}

std::u32string decomposed(char32_t code) {
    std::vector<NormalChar> chars;
    decompose({code, 1}, chars);
    std::u32string codes;
    for (const NormalChar& each : chars) codes += each.code;
    return codes;
}

UnicodeForm::UnicodeForm(const Options& options) : options_(options), affected_(kLastAffected + 1) {
    const auto set_affected = [&](char32_t first, char32_t count) {
        std::fill_n(affected_.begin() + first, count, true);
    };
    for (const CombiningClass& each : kCombiningClasses) set_affected(each.code, 1);
    for (const Decomposition& entry : kDecompositions)
        set_affected(entry.composes && options.composes ? entry.second : entry.code, 1);
    if (options.composes) {
        set_affected(kFirstVowel, kVowels);
        set_affected(kNoTrail + 1, kTrails - 1);
    } else {
        set_affected(kFirstSyllable, kSyllables);
    }
    for (char32_t code = 0; options.for_compatibility && code <= kLastAffected; ++code) {
        if (!tokenizers::compatibility_decomposition(code).empty()) set_affected(code, 1);
    }
}

// The first character from `at` on that is not a boundary, or the text's end. The text is padded.
size_t UnicodeForm::find_affected(Bytes text, size_t at) const {
    for (; at < text.size(); at += 8) {
        for (uint64_t leads = candidate_leads(load<uint64_t>(&text[at])); leads != 0;
             leads &= leads - 1) {
            const size_t lead = at + static_cast<size_t>(std::countr_zero(leads)) / 8;
            if (lead < text.size() && !is_boundary(decode_utf8(text, lead).code)) return lead;
        }
    }
    return text.size();
}

Cut UnicodeForm::judge_cut(Neighbours& neighbours) const {
    // Later stages also judge the cut by these characters, so both must come through unchanged.
    const bool stay = is_boundary(neighbours.left) && is_boundary(neighbours.right) &&
                      !(options_.composes && can_change_with_next(neighbours.right));
    return stay ? Cut::kHarmless : Cut::kUnsafe;
}

Bytes UnicodeForm::normalize(Bytes text, Follows, TextVersions& versions) const {
    Editor editor(versions, text);
    std::vector<NormalChar> chars;
    for (size_t at = find_affected(text, 0); at < text.size(); at = find_affected(text, at)) {
        size_t begin = at;
        if (at > 0) {
            const Char base = decode_utf8_before(text, at);
            if (base.code != kInvalidChar) begin -= base.size;
        }
        while (at < text.size() && !is_boundary(decode_utf8(text, at).code)) {
            at += decode_utf8(text, at).size;
        }
        decompose_cluster(text.subspan(begin, at - begin), options_.for_compatibility, chars);
        if (options_.composes) compose_all(chars);
        replace_cluster(text, begin, chars, editor);
    }
    return editor.finish();
}

}  // namespace tokmill
