// Puts a space before each piece that does not start with one.
#pragma once

#include "pretokenize/pieces.h"

namespace tokmill {

class PrefixSpace final : public PreTokenizer {
public:
    // As the first step it has one piece to see to, and knows whether a cut made that one.
    explicit PrefixSpace(bool is_first) : is_first_(is_first) {}

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return 2; }
    bool must_come_first() const override { return is_first_; }
    bool keeps_whole() const override { return true; }

private:
    bool is_first_;
};

}  // namespace tokmill
