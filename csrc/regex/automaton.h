// A table of transitions, and a fast way to run it over an array.
#pragma once

#include <bit>
#include <vector>

#include "base/interrupt.h"
#include "base/types.h"

namespace tokmill {

// A deterministic finite automaton.
class Automaton {
public:
    // A state's number, with two high bits that the transition into it may set. A run starts in
    // state 0.
    using Entry = uint16_t;
    static constexpr Entry kStateBits = 0x3FFF;

    explicit Automaton(size_t inputs = 1)
        : shift_(static_cast<unsigned>(std::bit_width(inputs - 1))) {}

    size_t states() const { return entries_.size() >> shift_; }
    size_t entry_count() const { return entries_.size(); }
    void add_state() { entries_.resize(entries_.size() + (size_t{1} << shift_)); }

    void set(size_t state, size_t input, Entry next) { entries_[(state << shift_) + input] = next; }
    Entry next(size_t entry, size_t input) const {
        return entries_[((entry & kStateBits) << shift_) + input];
    }

    // Each writes the entry that each input leads to. The two arrays must not overlap.
    void run_forward(std::span<const uint16_t> inputs, Entry* out, Interrupt& interrupt) const;
    void run_backward(std::span<const uint16_t> inputs, Entry* out, Interrupt& interrupt) const;

private:
    template <ptrdiff_t kStep>
    void run(const uint16_t* inputs, ptrdiff_t count, Entry* out, Interrupt& interrupt) const;

    template <ptrdiff_t kStep>
    Entry run_interleaved(Entry first, const uint16_t* inputs, ptrdiff_t stream_length,
                          Entry* out) const;

    std::vector<Entry> entries_;
    unsigned shift_;
};

}  // namespace tokmill
