// What every step between a text and its pieces says about itself. Threads, slicing and streaming
// go by these answers alone, and so need no case for any one tokenizer.
#pragma once

#include "base/types.h"

namespace tokmill {

// The characters on the two sides of a place.
struct Neighbours {
    char32_t left, right;

    bool operator==(const Neighbours&) const = default;
};

// What cutting a text in two does to a stage's work, whatever surrounds the neighbours.
enum class Cut : uint8_t {
    kUnsafe,    // the halves might come out differently from the whole
    kHarmless,  // they come out the same, but a piece might have spanned the place
    kBoundary,  // they come out the same, and a piece always ends there
};

// What comes just before a segment. A segment is ordinary text between added tokens or cuts.
enum class Follows : uint8_t { kNothing, kAddedToken, kCut };

// A normalizer or a pre-tokenizer. A stage never changes, so threads share it.
class Stage {
public:
    virtual ~Stage() = default;

    // A stage that rewrites the neighbours changes them here too, for the stages after it.
    virtual Cut judge_cut(Neighbours& neighbours) const = 0;

    // The most bytes that come out for each that goes in.
    virtual size_t growth() const { return 1; }

    // False if only the thread that made the call may run it.
    virtual bool runs_on_any_thread() const { return true; }
};

}  // namespace tokmill
