// BERT's normalizer: cleaning, spaces around ideographs, dropping accents, and lower-casing.
#pragma once

#include "normalize/each_char.h"
#include "normalize/unicode_form.h"

namespace tokmill {

class BertNormalizer final : public Normalizer {
public:
    struct Options {
        bool cleans = true, spaces_cjk = true, strips_accents = true, lowercases = true;
    };

    explicit BertNormalizer(const Options& options);

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override { return all_.judge_cut(neighbours); }

    // Normalizes in three passes, for text with combining marks that NFD might reorder.
    Bytes normalize_in_passes(Bytes text, Follows follows, TextVersions& versions) const;

private:
    std::string before_nfd(char32_t code) const;
    std::string after_nfd(char32_t code) const;
    std::optional<std::string> replacement_of(char32_t code) const;

    Options options_;
    CharTable all_;
    EachChar first_pass_, last_pass_;
    UnicodeForm nfd_{{.composes = false}};
};

}  // namespace tokmill
