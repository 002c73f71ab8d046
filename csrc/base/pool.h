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
        for (Slot& slot : idle_) delete slot.object.load();
    }

    // Exclusive use of one object, which is reset() and returned to the pool afterwards.
    class Lease {
    public:
        // The arguments are for a new object, if none is idle.
        template <class... Arguments>
        explicit Lease(Pool& pool, const Arguments&... arguments)
            : pool_(pool), object_(pool.take()) {
            if (!object_) object_ = std::make_unique<T>(arguments...);
        }
        Lease(const Lease&) = delete;
        Lease& operator=(const Lease&) = delete;
        ~Lease() {
            object_->reset();
            pool_.put(std::move(object_));
        }

        T* operator->() const { return object_.get(); }

    private:
        Pool& pool_;
        std::unique_ptr<T> object_;
    };

private:
    // Holds one idle object. A thread reuses the slot that it used last, so busy threads come to
    // have one each, and neither a slot nor an object passes between their cores' caches.
    struct alignas(128) Slot {
        std::atomic<T*> object;
    };

    // Returns an idle object, or null.
    std::unique_ptr<T> take() {
        size_t& own = own_slot();
        if (T* object = idle_[own].object.exchange(nullptr)) return std::unique_ptr<T>(object);
        for (size_t index = 0; index < idle_.size(); ++index) {
            if (idle_[index].object.load(std::memory_order_relaxed) == nullptr) continue;
            if (T* object = idle_[index].object.exchange(nullptr)) {
                own = index;
                return std::unique_ptr<T>(object);
            }
        }
        return nullptr;
    }

    void put(std::unique_ptr<T> object) {
        T* raw = object.release();
        size_t& own = own_slot();
        if (fill(own, raw)) return;
        for (size_t index = 0; index < idle_.size(); ++index) {
            if (!fill(index, raw)) continue;
            own = index;
            return;
        }
        delete raw;
    }

    size_t& own_slot() const {
        thread_local size_t index = 0;
        if (index >= idle_.size()) index = 0;
        return index;
    }

    bool fill(size_t index, T* object) {
        T* empty = nullptr;
        return idle_[index].object.compare_exchange_strong(empty, object);
    }

    std::vector<Slot> idle_;
};

}  // namespace tokmill
