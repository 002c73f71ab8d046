// Where a reader would divide a text.
#pragma once

#include "unicode/text.h"

namespace tokmill {

// A kind of boundary. Each is also a boundary of the kinds before it.
enum class Boundary : uint8_t { kNone, kWord, kSentence, kParagraph };

// Returns the kind of boundary at a position inside the text. A space goes with what follows it, as
// in tokens, and a line break with what it ends. Only a few characters around the place are read.
Boundary boundary_at(const Text& text, size_t at);

}  // namespace tokmill
