// Lets a long call be stopped from outside.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace tokmill {

// Thrown in the other threads of a call that has already failed.
struct Cancelled : std::exception {};

// The cancellation state of one call, shared by all its threads.
class Interrupt {
public:
    static constexpr std::chrono::milliseconds kPollInterval{50};

    // `poll` is called now and then on the constructing thread, and throws to stop the work.
    explicit Interrupt(void (*poll)() = nullptr) : poll_(poll) {}

    // Long loops call this every few tens of microseconds or less often, from any thread.
    void check() {
        if (cancelled_.load(std::memory_order_relaxed)) throw Cancelled{};
        if (poll_ == nullptr || std::this_thread::get_id() != owner_) return;
        const auto now = std::chrono::steady_clock::now();
        if (now < next_poll_) return;
        const bool first = next_poll_ == std::chrono::steady_clock::time_point{};
        next_poll_ = now + kPollInterval;
        if (!first) poll_();
    }

    void cancel() { cancelled_.store(true, std::memory_order_relaxed); }

private:
    void (*poll_)();
    std::thread::id owner_ = std::this_thread::get_id();
    std::chrono::steady_clock::time_point next_poll_;
    std::atomic<bool> cancelled_ = false;
};

}  // namespace tokmill
