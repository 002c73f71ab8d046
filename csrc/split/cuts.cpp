#include "split/cuts.h"

#include <algorithm>

#include "unicode/nfc.h"

namespace tokmill {
namespace {

constexpr size_t kCharsPerInterruptCheck = 1 << 16;

// About half a millisecond of work: enough to pay for a thread, and its ids stay in the L2 cache.
constexpr size_t kTaskLength = size_t{128} << 10;

// Appends a text in UTF-8, normalized if asked.
void append_text(const Text& text, bool nfc, Buffer<uint8_t>& out) {
    if (!nfc) return text.append_utf8(out);
    Buffer<uint8_t> raw;
    std::vector<Rewrite> rewrites;
    text.append_utf8(raw);
    normalize_nfc(raw.view(), out, rewrites);
    if (rewrites.empty()) out.append(raw.view());
}

}  // namespace

size_t CutFinder::reach() const {
    // NFC shortens text at most fourfold, and a character is at most four units.
    return 4 + std::max({specials_.allowed.longest(), specials_.disallowed.longest(),
                         4 * specials_.allowed_after_normalizing.longest()});
}

bool CutFinder::is_safe(const Text& text, size_t at, char32_t left, char32_t right) const {
    if (!is_safe_cut(left, right)) return false;
    if (pattern_.prefix_space && right != ' ') return false;
    if (pattern_.nfc && (!is_nfc_boundary(left) || (right != ' ' && right != '\n'))) return false;

    const auto straddled_by = [&](const SpecialSet& set, bool nfc) {
        if (set.empty()) return false;
        Buffer<uint8_t> nearby;
        append_text(text.slice(at - std::min(at, reach()), at), nfc, nearby);
        const size_t middle = nearby.size();
        append_text(text.slice(at, std::min(text.length(), at + reach())), nfc, nearby);
        return set.straddles(nearby.view(), middle);
    };
    return !straddled_by(specials_.allowed, false) && !straddled_by(specials_.disallowed, false) &&
           !straddled_by(specials_.allowed_after_normalizing, pattern_.nfc);
}

size_t CutFinder::next(const Text& text, size_t from) const {
    if (pattern_.foreign || from >= text.length()) return text.length();
    size_t at = text.char_start(from);
    char32_t left = at == from && at > 0 ? text.char_before(at).code : kInvalidChar;
    for (size_t chars = 1; at < text.length(); ++chars) {
        const Char right = text.char_at(at);
        if (is_safe(text, at, left, right.code)) break;
        if (chars % kCharsPerInterruptCheck == 0) interrupt_.check();
        left = right.code;
        at += right.size;
    }
    return at;
}

size_t CutFinder::last(const Text& text) const {
    if (pattern_.foreign || text.length() <= reach()) return 0;
    size_t at = text.char_start(text.length() - reach());
    for (size_t chars = 1; at > 0; ++chars) {
        const Char left = text.char_before(at);
        if (is_safe(text, at, left.code, text.char_at(at).code)) break;
        if (chars % kCharsPerInterruptCheck == 0) interrupt_.check();
        at -= left.size;
    }
    return at;
}

WorkPlan::WorkPlan(std::span<const Text> texts, const CutFinder& cuts) {
    constexpr size_t kCostOfPart = 16;  // so that many empty texts make several tasks too
    size_t task_length = 0;
    parts.reserve(texts.size());
    for (size_t document = 0; document < texts.size(); ++document) {
        const Text& text = texts[document];
        size_t begin = 0;
        do {
            const size_t end = cuts.next(text, begin + kTaskLength);
            parts.push_back({text.slice(begin, end), document, begin == 0, end == text.length()});
            task_length += end - begin + kCostOfPart;
            if (task_length >= kTaskLength) {
                task_starts.push_back(parts.size());
                task_length = 0;
            }
            begin = end;
        } while (begin < text.length());
    }
    if (task_length > 0) task_starts.push_back(parts.size());
}

}  // namespace tokmill
