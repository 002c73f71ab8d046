#include "base/cores.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace tokmill {
namespace {

constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

std::atomic<size_t> chosen_limit = 0;

size_t cores_by_affinity() {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return static_cast<size_t>(CPU_COUNT(&allowed));
    }
#endif
    return std::max(1U, std::thread::hardware_concurrency());
}

// No limit is "max" in version 2, which reads as 0, and -1 in version 1.
size_t quota_of_group(const std::string& folder, bool is_version2) {
    int64_t quota = 0, period = 0;
    if (is_version2) {
        std::ifstream(folder + "/cpu.max") >> quota >> period;
    } else {
        std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
        std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? static_cast<size_t>((quota - 1) / period + 1) : kUnlimited;
}

// The files are read once, and with no lock that a forked child could inherit.
size_t remembered_quota() {
    static std::atomic<size_t> quota = 0;
    if (quota == 0) quota = cpu_quota().value_or(kUnlimited);
    return quota;
}

}  // namespace

// Each line is "number:controllers:/group", with no controllers in version 2. The limit of every
// group above holds too, and a container may see its own group as the top one.
std::optional<size_t> cpu_quota(const std::string& root) {
    std::ifstream groups(root + "/proc/self/cgroup");
    size_t least = kUnlimited;
    std::string number, controllers, group;
    while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
           std::getline(groups, group)) {
        const bool is_version2 = controllers.empty();
        if (!is_version2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
        const std::string top = root + (is_version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
        for (size_t end = group.size(); end != std::string::npos; end = group.rfind('/')) {
            group.resize(end);
            least = std::min(least, quota_of_group(top + group, is_version2));
        }
    }
    return least == kUnlimited ? std::nullopt : std::optional(least);
}

void set_thread_limit(size_t limit) { chosen_limit = limit; }

size_t thread_count(size_t wanted) {
    if (wanted == 1) return 1;
    const size_t chosen = chosen_limit;
    const size_t allowed = std::min(chosen != 0 ? chosen : remembered_quota(), cores_by_affinity());
    return wanted == 0 ? allowed : std::min(wanted, allowed);
}

}  // namespace tokmill
