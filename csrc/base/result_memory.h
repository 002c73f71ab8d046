// Room for a result whose size is known only by a generous bound.
#pragma once

#include <cstdlib>
#include <memory>
#include <new>

#include "base/pages.h"

namespace tokmill {

// A small one comes from the heap, which hands the same warm memory out again. Fresh pages would
// have to be zeroed for each call, and a process may keep only so many mappings.
class ResultMemory {
public:
    explicit ResultMemory(size_t bound) {
        if (bound > kLargestOnHeap) {
            pages_ = Pages(bound);
            return;
        }
        heap_.reset(std::malloc(bound + 1));
        if (!heap_) throw std::bad_alloc();
    }

    template <class T>
    T* as() const {
        return heap_ ? static_cast<T*>(heap_.get()) : pages_.as<T>();
    }

    // Keeps only the first `size` bytes, which may move.
    void shrink(size_t size) {
        if (!heap_) return pages_.shrink(size);
        void* const whole = heap_.release();
        void* const kept = std::realloc(whole, size + 1);
        heap_.reset(kept != nullptr ? kept : whole);
    }

private:
    static constexpr size_t kLargestOnHeap = size_t{12} << 20;

    struct Free {
        void operator()(void* memory) const { std::free(memory); }
    };

    Pages pages_;
    std::unique_ptr<void, Free> heap_;
};

}  // namespace tokmill
