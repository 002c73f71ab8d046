// Extended grapheme clusters, as Unicode Standard Annex 29 has them, except that a flag is two
// clusters.
#pragma once

#include "base/types.h"
#include "unicode/tokenizers_chars.h"

namespace tokmill {

using tokenizers::Grapheme;

// Whether a character of this class joins any before it but a control.
constexpr bool is_attached(Grapheme kind) {
    return kind >= Grapheme::kJoiner && kind <= Grapheme::kSpacingMark;
}

// Whether the two are parts of one Hangul syllable.
bool continues_syllable(Grapheme left, Grapheme right);

// The end of the cluster that starts at `begin`.
size_t grapheme_end(Bytes text, size_t begin);

}  // namespace tokmill
