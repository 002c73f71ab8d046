#include "simd/kernel.h"

#include <atomic>
#include <string>

#include "base/errors.h"

namespace tokmill {
namespace {

std::atomic<const Kernel*> chosen = available_kernels().front();

}  // namespace

std::vector<const Kernel*> available_kernels() {
    std::vector<const Kernel*> kernels{avx2_kernel(), neon_kernel(), portable_kernel()};
    std::erase(kernels, nullptr);
    return kernels;
}

const Kernel& kernel() { return *chosen.load(std::memory_order_relaxed); }

void choose_kernel(std::string_view name) {
    std::string names;
    for (const Kernel* candidate : available_kernels()) {
        if (candidate->name == name) return chosen.store(candidate);
        names.append(names.empty() ? "" : " or ").append(candidate->name);
    }
    throw InputError("this machine has no kernel '" + std::string(name) +
                     "'; set TOKMILL_KERNEL to " + names + ", or unset it");
}

}  // namespace tokmill
