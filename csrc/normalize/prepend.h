// Puts a string before each segment of ordinary text.
#pragma once

#include <string>

#include "normalize/normalizer.h"

namespace tokmill {

class Prepend final : public Normalizer {
public:
    explicit Prepend(std::string prefix) : prefix_(std::move(prefix)) {}

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override {
        Editor editor(versions, text);
        if (follows != Follows::kCut) editor.replace(0, 0, to_bytes(prefix_));
        return editor.finish();
    }
    Cut judge_cut(Neighbours&) const override { return Cut::kHarmless; }
    size_t growth() const override { return 1 + prefix_.size(); }

private:
    std::string prefix_;
};

}  // namespace tokmill
