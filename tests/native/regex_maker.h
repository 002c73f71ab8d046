// Reads any bytes as the choices that build a small pattern.
#pragma once

#include "regex/regex.h"

namespace tokmill {

class RegexMaker {
public:
    explicit RegexMaker(Bytes choices) : choices_(choices) {}

    uint32_t pick(uint32_t options) {
        return used_ < choices_.size() ? choices_[used_++] % options : 0;
    }

    Regex::Ptr make(int depth) {
        const uint32_t kind = depth == 0 ? 0 : pick(10);
        if (kind < 2) return Regex::one_of(chars());
        if (kind == 2) {
            const CharSet behind = chars();
            return Regex::look_behind(behind, pick(2) == 1);
        }
        const Regex::Ptr first = make(depth - 1);
        if (kind < 5) return Regex::sequence({first, make(depth - 1)});
        if (kind == 5) return Regex::choice({first, make(depth - 1)});
        if (kind == 6) return Regex::atomic(first);
        if (kind == 7) return Regex::look_ahead(first, pick(2) == 1);
        const uint32_t least = pick(3);
        const auto most = pick(2) == 0 ? std::nullopt : std::optional(least + pick(3));
        return Regex::repeat(first, least, most, pick(3) != 0);
    }

private:
    CharSet chars() {
        const CharSet sets[] = {CharSet({'a', 'z' + 1}), CharSet({' ', ' ' + 1}),
                                CharSet({0, 0x80}), CharSet({'\n', '\n' + 1, '0', '9' + 1}),
                                CharSet({0x4E00, 0xE000})};
        const uint32_t choice = pick(2 * std::size(sets));
        return choice % 2 == 0 ? sets[choice / 2] : ~sets[choice / 2];
    }

    Bytes choices_;
    size_t used_ = 0;
};

}  // namespace tokmill
