// Splitting in two passes that never go back, and so take linear time for every pattern.
//
// The first pass goes from right to left, and finds which nodes are live at each character. The
// second goes from left to right. It knows how each choice will turn out, so it follows one path,
// and gives each character a label: whether a piece starts there, and whether it is dropped.
//
// This file defines one step of each pass. tables.h works them all out in advance.
#pragma once

#include <compare>

#include "base/interrupt.h"
#include "regex/alphabet.h"
#include "regex/program.h"

namespace tokmill {

// What becomes of the matches and the gaps between them, as in Hugging Face's Split.
enum class Behavior : uint8_t {
    kIsolated,
    kRemoved,
    kContiguous,
    kMergedWithPrevious,
    kMergedWithNext
};

// A character as the passes read it: its class in the high bits, and a low bit that says if it ends
// an earlier piece.
using CharCode = uint16_t;
inline constexpr CharCode kEndsPiece = 1;

using Label = uint16_t;
inline constexpr Label kStartsPiece = 0x8000, kDropped = 0x4000;

// A compiled pattern, with one step of each pass.
class Matcher {
public:
    // What look-behinds see of a character. Characters that none tells apart share a context.
    using Context = uint16_t;
    static constexpr Context kNoChar = 0;

    // What the first pass knows at a character.
    struct Ahead {
        std::vector<bool> live;  // by kChar node, in order
        Context context = kNoChar;
        bool ends_piece = false;

        bool operator==(const Ahead&) const = default;
    };

    // What the second pass knows after a character.
    struct Walk {
        static constexpr Program::Index kAtStart = ~0U, kInGap = ~1U;

        Program::Index node = kAtStart;  // or where the match goes on
        Context context = kNoChar;

        auto operator<=>(const Walk&) const = default;
    };

    // By node: the live kChar node that it leads to, kAccept or kFail.
    using Outcomes = std::vector<Program::Index>;

    // `invert` exchanges matches and gaps. Throws PatternTooLarge.
    Matcher(const Regex& regex, Behavior behavior, bool invert);

    const Alphabet& alphabet() const { return alphabet_; }
    size_t size() const { return program_.nodes.size(); }
    size_t context_count() const { return context_examples_.size(); }
    Context context_of(Alphabet::Class kind) const { return contexts_[kind]; }
    bool drops() const { return behavior_ == Behavior::kRemoved; }

    Ahead at_end() const { return {std::vector<bool>(char_nodes_.size())}; }

    // How each node turns out between a character of this context and the one that `ahead` is at.
    void resolve(Context before, const Ahead& ahead, Outcomes& outcomes) const;

    // `after` was resolved just after the character; if that ends a piece, with at_end().
    Ahead step_back(CharCode code, const Outcomes& after) const;

    // `before` was resolved just before the character, in the walk's context.
    Label step_forward(Walk& walk, const Ahead& ahead, const Outcomes& before) const;

    // Runs both passes step by step, in time proportional to size() for each character.
    void label_without_tables(std::span<CharCode> codes_to_labels, Interrupt& interrupt) const;

private:
    bool cuts_between(bool left_matches, bool right_matches) const;
    bool contains(uint32_t set, Alphabet::Class kind) const {
        return members_[set * alphabet_.size() + kind];
    }

    Program program_;
    Alphabet alphabet_;
    Behavior behavior_;
    bool invert_;
    std::vector<bool> members_;  // by set, and then class
    std::vector<Program::Index> char_nodes_;
    std::vector<Context> contexts_;                     // by class
    std::vector<Alphabet::Class> context_examples_{0};  // the first is for kNoChar
};

}  // namespace tokmill
