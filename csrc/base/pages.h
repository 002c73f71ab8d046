// Zeroed memory straight from the operating system.
#pragma once

#include <cstddef>
#include <utility>

#ifdef _MSC_VER
#include <intrin.h>
#endif

namespace tokmill {

// Pages cost nothing until touched, so an upper bound is a fine size to ask for. Large blocks get
// huge pages where the system has them: first touch is several times cheaper, and so are lookups.
class Pages {
public:
    Pages() = default;
    explicit Pages(size_t size);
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

    // Makes it `size` bytes. What it holds may move.
    void grow(size_t size);

    // Gives back the pages past the first `size` bytes.
    void shrink(size_t size);

private:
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
