#include "regex/automaton.h"

#include <algorithm>

namespace tokmill {
namespace {

constexpr ptrdiff_t kLanes = 6;
constexpr ptrdiff_t kMinLaneLength = 16;

// A constant, so that one register finds every lane's place.
constexpr ptrdiff_t kUsualLaneLength = 168;

}  // namespace

// Each step waits for the load before it, so several stretches take turns, all but the first from a
// guessed state. Each is then run again from its true state until the two runs meet, after which
// they cannot differ. In real text that takes a word or so.
template <ptrdiff_t kStep>
inline Automaton::Entry Automaton::run_lanes(Entry first, const uint16_t* inputs,
                                             ptrdiff_t lane_length, Entry* out) const {
    const Entry* const entries = entries_.data();
    const unsigned shift = shift_;
    const auto step = [&](size_t entry, ptrdiff_t at) {
        return entries[((entry & kStateBits) << shift) + inputs[at * kStep]];
    };

    size_t current[kLanes] = {first};
    for (ptrdiff_t i = 0; i < lane_length; ++i) {
        for (ptrdiff_t lane = 0; lane < kLanes; ++lane) {
            const ptrdiff_t at = lane * lane_length + i;
            current[lane] = out[at * kStep] = step(current[lane], at);
        }
    }
    for (ptrdiff_t lane = 1; lane < kLanes; ++lane) {
        for (ptrdiff_t at = lane * lane_length; at < (lane + 1) * lane_length; ++at) {
            const Entry truth = step(out[(at - 1) * kStep], at);
            if (truth == out[at * kStep]) break;
            out[at * kStep] = truth;
        }
    }
    return out[(kLanes * lane_length - 1) * kStep];
}

template <ptrdiff_t kStep>
void Automaton::run(const uint16_t* inputs, ptrdiff_t count, Entry* out,
                    Interrupt& interrupt) const {
    constexpr ptrdiff_t kRound = kLanes * kUsualLaneLength, kRoundsPerInterruptCheck = 256;
    Entry entry = 0;
    ptrdiff_t done = 0;
    for (ptrdiff_t rounds = 1; count - done >= kRound; done += kRound, ++rounds) {
        entry =
            run_lanes<kStep>(entry, inputs + done * kStep, kUsualLaneLength, out + done * kStep);
        if (rounds % kRoundsPerInterruptCheck == 0) interrupt.check();
    }
    if (const ptrdiff_t lane_length = (count - done) / kLanes; lane_length >= kMinLaneLength) {
        entry = run_lanes<kStep>(entry, inputs + done * kStep, lane_length, out + done * kStep);
        done += kLanes * lane_length;
    }
    for (; done < count; ++done) entry = out[done * kStep] = next(entry, inputs[done * kStep]);
}

void Automaton::run_forward(std::span<const uint16_t> inputs, Entry* out,
                            Interrupt& interrupt) const {
    run<1>(inputs.data(), std::ssize(inputs), out, interrupt);
}

void Automaton::run_backward(std::span<const uint16_t> inputs, Entry* out,
                             Interrupt& interrupt) const {
    if (!inputs.empty())
        run<-1>(&inputs.back(), std::ssize(inputs), out + inputs.size() - 1, interrupt);
}

}  // namespace tokmill
