// Keeps a bounded number of idle objects for reuse. It takes no lock, so a child forked at any
// moment can use it: what other threads had borrowed is merely missing there.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

namespace tokmill {

template <class T>
class Pool {
public:
    Pool() : idle_(std::max(2U, std::thread::hardware_concurrency())) {}
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool() {
        for (std::atomic<T*>& slot : idle_) delete slot.load();
    }

    // Returns an idle object, or null.
    std::unique_ptr<T> take() {
        for (std::atomic<T*>& slot : idle_) {
            if (slot.load(std::memory_order_relaxed) == nullptr) continue;
            if (T* object = slot.exchange(nullptr)) return std::unique_ptr<T>(object);
        }
        return nullptr;
    }

    void put(std::unique_ptr<T> object) {
        T* raw = object.release();
        for (std::atomic<T*>& slot : idle_) {
            T* empty = nullptr;
            if (slot.compare_exchange_strong(empty, raw)) return;
        }
        delete raw;
    }

private:
    std::vector<std::atomic<T*>> idle_;
};

}  // namespace tokmill
