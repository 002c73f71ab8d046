// Replaces each occurrence of a string, from left to right.
#pragma once

#include <string>

#include "normalize/normalizer.h"

namespace tokmill {

// The first occurrence at or after `from`, or the text's size. The text is padded.
size_t find_string(Bytes text, size_t from, Bytes wanted);

class Replace final : public Normalizer {
public:
    // Throws InputError if `old_text` is empty.
    Replace(std::string old_text, std::string new_text);

    void normalize(Bytes text, Follows follows, Editor& editor) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override;
    size_t shrinkage() const override { return old_.size(); }

private:
    std::string old_, new_;
};

}  // namespace tokmill
