// Zeroed memory straight from the operating system.
#pragma once

#include <cstddef>
#include <utility>

#ifdef _MSC_VER
#include <intrin.h>
#endif

namespace tokmill {

// An owned block of pages. They take no memory until touched. Large blocks get huge pages where the
// system has them, which makes first touch and lookups several times cheaper.
class Pages {
public:
    Pages() = default;
    explicit Pages(size_t size) : Pages(size, /*commits=*/true) {}

    // Reserves address space only. This suits a loose upper bound, since Windows counts even
    // untouched pages against a limit. Each part needs commit() before it is used, which any thread
    // may call.
    static Pages reserve(size_t size) { return {size, /*commits=*/false}; }
    void commit(size_t offset, size_t size) const;

    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;
    Pages(Pages&& other) noexcept { *this = std::move(other); }
    Pages& operator=(Pages&& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        return *this;
    }
    ~Pages();

    template <class T>
    T* as() const {
        return static_cast<T*>(data_);
    }

    // Grows the block to `size` bytes. Its contents may move.
    void grow(size_t size);

    // Gives back the pages past the first `size` bytes.
    void shrink(size_t size);

private:
    Pages(size_t size, bool commits);

    void* data_ = nullptr;
    size_t size_ = 0;
};

size_t page_size();

// Starts loading a cache line. Any address is safe.
inline void prefetch(const void* address) {
#if defined(_MSC_VER) && defined(_M_ARM64)
    __prefetch(address);
#elif defined(_MSC_VER)
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#else
    __builtin_prefetch(address);
#endif
}

}  // namespace tokmill
