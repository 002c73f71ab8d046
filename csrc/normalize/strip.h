// Drops the white space at either end of each segment of ordinary text.
#pragma once

#include "normalize/normalizer.h"

namespace tokmill {

class Strip final : public Normalizer {
public:
    Strip(bool left, bool right) : left_(left), right_(right) {}

    Bytes normalize(Bytes text, Follows follows, TextVersions&) const override {
        while (left_ && follows != Follows::kCut && !text.empty()) {
            const Char first = decode_utf8(text, 0);
            if (class_of(first.code) != kWhitespace) break;
            text = text.subspan(first.size);
        }
        while (right_ && !text.empty()) {
            const Char last = decode_utf8_before(text, text.size());
            if (class_of(last.code) != kWhitespace) break;
            text = text.first(text.size() - last.size);
        }
        return text;
    }

    Cut judge_cut(Neighbours& neighbours) const override {
        return class_of(neighbours.left) == kWhitespace ? Cut::kUnsafe : Cut::kHarmless;
    }

private:
    bool left_, right_;
};

}  // namespace tokmill
