// The classes of characters that one pattern tells apart. Real patterns have a few dozen.
#pragma once

#include "regex/regex.h"

namespace tokmill {

class Alphabet {
public:
    using Class = uint16_t;

    // Throws PatternTooLarge.
    explicit Alphabet(const std::vector<CharSet>& sets);

    size_t size() const { return examples_.size(); }
    char32_t example_of(Class kind) const { return examples_[kind]; }
    Class class_of(char32_t code) const {
        return code < direct_.size() ? direct_[code] : search(code);
    }

    // Where each run of characters that share a class starts.
    const std::vector<uint32_t>& run_starts() const { return run_starts_; }

private:
    Class search(char32_t code) const;

    std::vector<uint32_t> run_starts_;
    std::vector<Class> run_classes_;
    std::vector<Class> direct_;  // by code point, for the first plane
    std::vector<char32_t> examples_;
};

}  // namespace tokmill
