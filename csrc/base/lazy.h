// A lazily constructed object. It takes no lock, so a child forked at any moment can use it.
// Threads that race each make one, and all but one are thrown away.
#pragma once

#include <atomic>
#include <memory>

namespace tokmill {

template <class T>
class Lazy {
public:
    Lazy() = default;
    Lazy(const Lazy&) = delete;
    Lazy& operator=(const Lazy&) = delete;
    ~Lazy() { delete object_.load(); }

    template <class Make>
    const T& get(const Make& make) const {
        const T* known = object_.load(std::memory_order_acquire);
        if (known != nullptr) return *known;
        auto made = std::make_unique<const T>(make());
        return object_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
    }

private:
    mutable std::atomic<const T*> object_ = nullptr;
};

}  // namespace tokmill
