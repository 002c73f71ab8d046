// How many threads a call may use.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace tokmill {

// The CPUs that this process's control groups allow it, rounded up, if they set a limit. `root` is
// where /proc and /sys lie.
std::optional<size_t> cpu_quota(const std::string& root = "");

// Sets a limit in place of the quota. With 0, the quota holds again.
void set_thread_limit(size_t limit);

// Returns how many threads to use when asked for `wanted`, where 0 means as many as are allowed. It
// is never more than the cores that the process may run on.
size_t thread_count(size_t wanted);

}  // namespace tokmill
