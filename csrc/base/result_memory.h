// Room for a result whose size is not known ahead.
#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "base/pages.h"

namespace tokmill {

// Resizable memory for a result. A small block comes from the heap, which hands the same warm
// memory out again. Fresh pages would have to be zeroed for each call.
class ResultMemory {
public:
    explicit ResultMemory(size_t size) : size_(size) {
        if (size > kLargestOnHeap) {
            pages_ = Pages(size);
            return;
        }
        heap_.reset(std::malloc(size + 1));
        if (!heap_) throw std::bad_alloc();
    }

    template <class T>
    T* as() const {
        return heap_ ? static_cast<T*>(heap_.get()) : pages_.as<T>();
    }

    size_t size() const { return size_; }

    // grow() and shrink() keep the bytes that fit, which may move.
    void grow(size_t size) {
        if (heap_) {
            ResultMemory larger(size);
            std::memcpy(larger.as<void>(), heap_.get(), size_);
            *this = std::move(larger);
        } else {
            pages_.grow(size);
            size_ = size;
        }
    }

    void shrink(size_t size) {
        size_ = size;
        if (!heap_) return pages_.shrink(size);
        void* const whole = heap_.release();
        void* const kept = std::realloc(whole, size + 1);
        heap_.reset(kept != nullptr ? kept : whole);
    }

private:
    static constexpr size_t kLargestOnHeap = size_t{6} << 20;

    struct Free {
        void operator()(void* memory) const { std::free(memory); }
    };

    size_t size_;
    Pages pages_;
    std::unique_ptr<void, Free> heap_;
};

}  // namespace tokmill
