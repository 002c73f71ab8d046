// Compiles plain code a second time for the kernel's instruction set, where the compiler can.
#pragma once

#include "simd/kernel.h"

namespace tokmill {

#if defined(__x86_64__) && defined(__GNUC__)

// Flattening puts all that `work` calls into this function, and so under its target.
template <class Work>
__attribute__((target("avx2,bmi,bmi2,lzcnt,popcnt"), flatten)) void run_with_avx2(
    const Work& work) {
    work();
}

template <class Work>
void with_best_instructions(const Work& work) {
    kernel().has_avx2 ? run_with_avx2(work) : work();
}

#else

template <class Work>
void with_best_instructions(const Work& work) {
    work();
}

#endif

}  // namespace tokmill
