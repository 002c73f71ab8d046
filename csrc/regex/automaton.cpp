#include "regex/automaton.h"

#include <algorithm>

namespace tokmill {
namespace {

constexpr ptrdiff_t kStreams = 6;
constexpr ptrdiff_t kMinStreamLength = 16;

// This is a constant, so that one register can address every stream.
constexpr ptrdiff_t kUsualStreamLength = 168;

}  // namespace

// Each step waits for the load before it, so the input is divided into streams that take turns, all
// but the first from a guessed state. Each is then run again from its true state until the two runs
// meet, after which they cannot differ. In real text that takes a word or so.
template <ptrdiff_t kStep>
inline Automaton::Entry Automaton::run_interleaved(Entry first, const uint16_t* inputs,
                                                   ptrdiff_t stream_length, Entry* out) const {
    const Entry* const entries = entries_.data();
    const unsigned shift = shift_;
    const auto step = [&](size_t entry, ptrdiff_t at) {
        return entries[((entry & kStateBits) << shift) + inputs[at * kStep]];
    };

    size_t current[kStreams] = {first};
    for (ptrdiff_t i = 0; i < stream_length; ++i) {
        for (ptrdiff_t stream = 0; stream < kStreams; ++stream) {
            const ptrdiff_t at = stream * stream_length + i;
            current[stream] = out[at * kStep] = step(current[stream], at);
        }
    }
    for (ptrdiff_t stream = 1; stream < kStreams; ++stream) {
        for (ptrdiff_t at = stream * stream_length; at < (stream + 1) * stream_length; ++at) {
            const Entry corrected = step(out[(at - 1) * kStep], at);
            if (corrected == out[at * kStep]) break;
            out[at * kStep] = corrected;
        }
    }
    return out[(kStreams * stream_length - 1) * kStep];
}

template <ptrdiff_t kStep>
void Automaton::run(const uint16_t* inputs, ptrdiff_t count, Entry* out,
                    Interrupt& interrupt) const {
    constexpr ptrdiff_t kRound = kStreams * kUsualStreamLength, kRoundsPerInterruptCheck = 256;
    Entry entry = 0;
    ptrdiff_t done = 0;
    for (ptrdiff_t rounds = 1; count - done >= kRound; done += kRound, ++rounds) {
        entry = run_interleaved<kStep>(entry, inputs + done * kStep, kUsualStreamLength,
                                       out + done * kStep);
        if (rounds % kRoundsPerInterruptCheck == 0) interrupt.check();
    }
    if (const ptrdiff_t stream_length = (count - done) / kStreams;
        stream_length >= kMinStreamLength) {
        entry =
            run_interleaved<kStep>(entry, inputs + done * kStep, stream_length, out + done * kStep);
        done += kStreams * stream_length;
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
