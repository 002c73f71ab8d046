// Normalization Form C, as Hugging Face tokenizers applies it. Invalid bytes pass through.
#pragma once

#include "normalize/normalizer.h"

namespace tokmill {

class Nfc final : public Normalizer {
public:
    void normalize(Bytes text, Follows follows, Editor& editor) const override;
    Cut judge_cut(Neighbours& neighbours) const override;

    // Both factors are from Unicode Standard Annex 15.
    size_t growth() const override { return 3; }
    size_t shrinkage() const override { return 4; }
};

}  // namespace tokmill
