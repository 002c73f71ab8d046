#include <functional>

#include "plain.h"

namespace tokmill::plain {
namespace {

// Takes the place where a part of the pattern ended, and says whether all the rest then matches.
using Rest = std::function<bool(size_t)>;

// A backtracking regex matcher, as the reference for the linear-time engine.
struct Backtracker {
    bool match(const Regex& regex, size_t at, const Rest& rest) {
        if (--steps_left < 0) return false;
        const auto anything = [](size_t) { return true; };
        switch (regex.kind) {
            case Regex::kChar:
                return at < chars.size() && regex.chars.contains(chars[at]) && rest(at + 1);
            case Regex::kSequence:
                return match_items(regex, 0, at, rest);
            case Regex::kChoice:
                return std::ranges::any_of(
                    regex.items, [&](const auto& item) { return match(*item, at, rest); });
            case Regex::kRepeat:
                return match_rounds(regex, 0, at, rest);
            case Regex::kAhead:
                return match(*regex.items[0], at, anything) != regex.negated && rest(at);
            case Regex::kBehind:
                return (at > 0 && regex.chars.contains(chars[at - 1])) != regex.negated && rest(at);
            case Regex::kAtomic:
                break;
        }
        const std::optional<size_t> end = first_end(*regex.items[0], at, at);
        return end && rest(*end);
    }

    std::optional<size_t> first_end(const Regex& regex, size_t at, size_t least_end) {
        size_t found = 0;
        const auto note = [&](size_t end) { return (found = end) >= least_end; };
        return match(regex, at, note) ? std::optional(found) : std::nullopt;
    }

    bool match_items(const Regex& regex, size_t index, size_t at, const Rest& rest) {
        if (index == regex.items.size()) return rest(at);
        return match(*regex.items[index], at,
                     [&](size_t end) { return match_items(regex, index + 1, end, rest); });
    }

    bool match_rounds(const Regex& regex, uint32_t done, size_t at, const Rest& rest) {
        const auto another = [&] {
            return done != regex.most && match(*regex.items[0], at, [&](size_t end) {
                       const bool ends_loop = end == at && done >= regex.least && !regex.most;
                       return ends_loop ? rest(end) : match_rounds(regex, done + 1, end, rest);
                   });
        };
        if (done < regex.least) return another();
        return regex.greedy ? another() || rest(at) : rest(at) || another();
    }

    std::u32string chars;
    int steps_left = 4000;  // which bounds the depth of the stack too
};

}  // namespace

std::optional<std::vector<std::string>> find_matches(const Regex& regex, Bytes text) {
    Backtracker backtracker;
    std::vector<size_t> offsets{0};
    for (size_t at = 0; at < text.size(); at = offsets.back()) {
        const Char next = decode_utf8(text, at);
        backtracker.chars.push_back(next.code == kInvalidChar ? 0xDC00 + text[at] : next.code);
        offsets.push_back(at + next.size);
    }
    std::vector<std::string> matches;
    for (size_t at = 0; at < backtracker.chars.size();) {
        const std::optional<size_t> end = backtracker.first_end(regex, at, at + 1);
        if (end) matches.emplace_back(to_chars(text.first(offsets[*end]).subspan(offsets[at])));
        at = end.value_or(at + 1);
    }
    return backtracker.steps_left < 0 ? std::nullopt : std::optional(matches);
}

}  // namespace tokmill::plain
