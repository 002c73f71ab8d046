// Puts a space before each stretch of ordinary text that does not start with one.
#pragma once

#include "pretokenize/pieces.h"

namespace tokmill {

class PrefixSpace final : public PreTokenizer {
public:
    void split(Pieces& pieces) const override {
        if (pieces.follows == Follows::kCut || pieces.text()[0] == ' ') return;
        Editor editor(pieces.versions, pieces.text());
        editor.replace(0, 0, to_bytes(" "));
        pieces.reset(editor.finish());
    }

    Cut judge_cut(Neighbours&) const override { return Cut::kHarmless; }
    size_t growth() const override { return 2; }
    bool must_come_first() const override { return true; }
    bool keeps_whole() const override { return true; }
};

}  // namespace tokmill
