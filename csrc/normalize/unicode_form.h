// NFC, NFD, NFKC and NFKD, as Hugging Face tokenizers applies them. Invalid bytes pass through.
#pragma once

#include <string>

#include "normalize/normalizer.h"

namespace tokmill {

class UnicodeForm final : public Normalizer {
public:
    struct Options {
        bool composes = true;
        bool for_compatibility = false;
    };

    explicit UnicodeForm(const Options& options);

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override;

    // From Unicode Standard Annex 15.
    size_t shrinkage() const override { return options_.composes ? 4 : 1; }

private:
    // Whether the form keeps this character as it is, and never joins it to what comes before.
    bool is_boundary(char32_t code) const { return code >= affected_.size() || !affected_[code]; }
    size_t find_affected(Bytes text, size_t at) const;

    Options options_;
    std::vector<bool> affected_;  // by code point
};

uint8_t combining_class(char32_t code);

// Returns one character's NFD.
std::u32string decomposed(char32_t code);

}  // namespace tokmill
