// Puts a string before each stretch of ordinary text.
#pragma once

#include <string>

#include "normalize/normalizer.h"

namespace tokmill {

class Prepend final : public Normalizer {
public:
    explicit Prepend(std::string prefix) : prefix_(std::move(prefix)) {}

    void normalize(Bytes, Follows follows, Editor& editor) const override {
        if (follows != Follows::kCut) editor.replace(0, 0, to_bytes(prefix_));
    }
    Cut judge_cut(Neighbours&) const override { return Cut::kHarmless; }
    size_t growth() const override { return 1 + prefix_.size(); }
    size_t shrinkage() const override { return 1; }

private:
    std::string prefix_;
};

}  // namespace tokmill
