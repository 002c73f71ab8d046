#include "base/mapped_file.h"

#include "base/pages.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#endif

namespace tokmill {
namespace {

[[noreturn]] void throw_unmappable(const std::filesystem::path& path, int error) {
    throw std::filesystem::filesystem_error("cannot map", path, {error, std::system_category()});
}

}  // namespace

#ifdef _WIN32

MappedFile::MappedFile(const std::filesystem::path& path) {
    HANDLE file = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                              nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
    if (file == INVALID_HANDLE_VALUE) throw_unmappable(path, static_cast<int>(GetLastError()));
    LARGE_INTEGER length{};
    // An empty file cannot be mapped.
    if (GetFileSizeEx(file, &length) != 0 && length.QuadPart == 0) {
        CloseHandle(file);
        return;
    }
    const auto size = static_cast<size_t>(length.QuadPart);
    HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
    void* data = mapping == nullptr ? nullptr : MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
    const auto error = static_cast<int>(GetLastError());
    if (mapping != nullptr) CloseHandle(mapping);
    CloseHandle(file);
    if (data == nullptr) throw_unmappable(path, error);
    bytes_ = {static_cast<const uint8_t*>(data), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
}

void read_ahead(Bytes mapped) {
    WIN32_MEMORY_RANGE_ENTRY range{const_cast<uint8_t*>(mapped.data()), mapped.size()};
    PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

uint64_t disk_faults() { return 0; }

#else

MappedFile::MappedFile(const std::filesystem::path& path) {
    // Without O_NONBLOCK, opening a named pipe would wait for ever.
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) throw_unmappable(path, errno);
    struct stat status{};
    void* data = fstat(file, &status) == 0 ? nullptr : MAP_FAILED;
    const auto size = static_cast<size_t>(status.st_size);
    if (size > 0) data = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
    const int error = errno;
    close(file);
    if (data == MAP_FAILED) throw_unmappable(path, error);
    bytes_ = {static_cast<const uint8_t*>(data), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

void read_ahead(Bytes mapped) {
    const size_t into_page = reinterpret_cast<uintptr_t>(mapped.data()) % page_size();
    madvise(const_cast<uint8_t*>(mapped.data()) - into_page, mapped.size() + into_page,
            MADV_WILLNEED);
}

uint64_t disk_faults() {
    rusage usage{};
#ifdef RUSAGE_THREAD
    getrusage(RUSAGE_THREAD, &usage);
#else
    getrusage(RUSAGE_SELF, &usage);
#endif
    // Blocks read count too, or reading ahead would hide the very need for it.
    return static_cast<uint64_t>(usage.ru_majflt) + static_cast<uint64_t>(usage.ru_inblock);
}

#endif

}  // namespace tokmill
