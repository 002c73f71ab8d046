// A growable array whose spare room can be written before it is claimed. Hot loops store a fixed
// number of items and then advance by the true count, which std::vector does not allow.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace tokmill {

template <class T>
class Buffer {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    Buffer() = default;
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    Buffer(Buffer&& other) noexcept { swap(other); }
    Buffer& operator=(Buffer&& other) noexcept {
        swap(other);
        return *this;
    }
    ~Buffer() { std::free(data_); }

    T* data() { return data_; }
    const T* data() const { return data_; }
    size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    T& operator[](size_t index) { return data_[index]; }
    const T& operator[](size_t index) const { return data_[index]; }
    std::span<const T> view() const { return {data_, size_}; }

    // Returns the end of the contents, with at least `count` writable items from there.
    T* room(size_t count) {
        if (capacity_ - size_ <= count) grow(size_ + count + 1);
        return data_ + size_;
    }

    // Makes `end`, a place in the contents or their room, the new end.
    void set_end(const T* end) { size_ = static_cast<size_t>(end - data_); }

    void push_back(T item) {
        *room(1) = item;
        ++size_;
    }

    void append(std::span<const T> items) {
        set_end(std::copy(items.begin(), items.end(), room(items.size())));
    }

    void clear() { size_ = 0; }

    // Empties the buffer, and gives back the memory that one huge input made it take.
    void clear_and_trim() {
        constexpr size_t kKeptBytes = size_t{2} << 20;
        size_ = 0;
        if (capacity_ * sizeof(T) > kKeptBytes) Buffer().swap(*this);
    }

private:
    void swap(Buffer& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(capacity_, other.capacity_);
    }

    void grow(size_t needed) {
        const size_t capacity = std::max(needed, capacity_ + capacity_ / 2);
        void* grown = std::realloc(data_, capacity * sizeof(T));
        if (grown == nullptr) throw std::bad_alloc();
        data_ = static_cast<T*>(grown);
        capacity_ = capacity;
    }

    T* data_ = nullptr;
    size_t size_ = 0;
    size_t capacity_ = 0;
};

template <class T>
inline constexpr size_t kChunk = 64 / sizeof(T);

// Copies items in fixed chunks. This suits many short copies, where memmove's choice of a method
// would be mispredicted. It reads and writes up to a chunk too many. `out` may overlap the items
// from below. Returns the end of the output.
template <class T>
T* copy_in_chunks(std::span<const T> items, T* out) {
    size_t done = 0;
    do {
        T chunk[kChunk<T>];
        std::memcpy(chunk, items.data() + done, sizeof chunk);
        std::memcpy(out + done, chunk, sizeof chunk);
        done += kChunk<T>;
    } while (done < items.size());
    return out + items.size();
}

}  // namespace tokmill
