// A stage that rewrites ordinary text before it is split.
#pragma once

#include "stage/stage.h"
#include "stage/text_versions.h"

namespace tokmill {

class Normalizer : public Stage {
public:
    // `editor` was made for `text`, which is not empty.
    virtual void normalize(Bytes text, Follows follows, Editor& editor) const = 0;

    // How many characters can become one, leaving aside any that are dropped.
    virtual size_t shrinkage() const = 0;
};

}  // namespace tokmill
