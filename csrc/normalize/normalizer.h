// A stage that rewrites ordinary text before it is split.
#pragma once

#include "stage/stage.h"
#include "stage/text_versions.h"

namespace tokmill {

class Normalizer : public Stage {
public:
    // `text` is a part of the newest version, and is not empty. Returns what it has become.
    virtual Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const = 0;

    // How many characters can become one, leaving aside any that are dropped.
    virtual size_t shrinkage() const { return 1; }

    // Whether the alignments that it gives can depend on text from before a harmless cut.
    virtual bool shifts_alignments() const { return false; }
};

}  // namespace tokmill
