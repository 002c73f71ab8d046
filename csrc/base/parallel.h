// Threads that live for one call. Starting one costs about as much as encoding 10 KB, so callers
// use them only for large inputs, and in return a forked child inherits no dead pool.
#pragma once

#include <cstddef>
#include <functional>

#include "base/interrupt.h"

namespace tokmill {

// Runs work(thread, task) for each task below `tasks`, handing tasks out in order. The caller is
// thread 0. The first exception stops the other threads and is rethrown.
void run_tasks(size_t tasks, size_t threads, Interrupt& interrupt,
               const std::function<void(size_t thread, size_t task)>& work);

}  // namespace tokmill
