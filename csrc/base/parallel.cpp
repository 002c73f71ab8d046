#include "base/parallel.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

namespace tokmill {

void run_tasks(size_t tasks, size_t threads, Interrupt& interrupt,
               const std::function<void(size_t, size_t)>& work) {
    std::atomic<size_t> next_task = 0;
    std::mutex mutex;
    std::condition_variable helper_finished;
    size_t finished_helpers = 0;
    std::exception_ptr failure;

    const auto guarded = [&](const auto& action) {
        try {
            action();
        } catch (...) {
            const std::scoped_lock lock(mutex);
            if (!failure) failure = std::current_exception();
            interrupt.cancel();
        }
    };
    const auto drain = [&](size_t thread) {
        guarded([&] {
            for (size_t task = next_task++; task < tasks; task = next_task++) {
                interrupt.check();
                work(thread, task);
            }
        });
    };

    std::vector<std::thread> helpers;
    try {
        for (size_t thread = 1; thread < std::min(threads, tasks); ++thread) {
            helpers.emplace_back([&, thread] {
                drain(thread);
                const std::scoped_lock lock(mutex);
                ++finished_helpers;
                helper_finished.notify_one();
            });
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
        // The system has no more threads to give. Those that started do all the tasks.
    }
    drain(0);

    // Only this thread can notice an interrupt, so it keeps looking while it waits.
    const auto all_finished = [&] {
        std::unique_lock lock(mutex);
        return helper_finished.wait_for(lock, Interrupt::kPollInterval,
                                        [&] { return finished_helpers == helpers.size(); });
    };
    while (!all_finished()) guarded([&] { interrupt.check(); });
    for (std::thread& helper : helpers) helper.join();
    if (failure) std::rethrow_exception(failure);
}

}  // namespace tokmill
