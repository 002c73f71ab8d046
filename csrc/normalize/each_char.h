// The normalizers of tokenizers that replace each character with no regard to the others.
#pragma once

#include "normalize/char_table.h"
#include "normalize/normalizer.h"

namespace tokmill {

class EachChar final : public Normalizer {
public:
    // No replacement may have over 15 bytes.
    explicit EachChar(const std::function<std::string(char32_t)>& replacement_of, size_t growth = 1)
        : table_(replacement_of), growth_(growth) {}

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override { return table_.judge_cut(neighbours); }
    size_t growth() const override { return growth_; }

private:
    CharTable table_;
    size_t growth_;
};

std::string lower_cased(char32_t code);  // with no final sigma
std::string without_accent(char32_t code);
std::string cleaned_for_nmt(char32_t code);
std::string as_printable_bytes(char32_t code);  // by GPT-2's alphabet

}  // namespace tokmill
