// A read-only mapping of a whole file. It keeps no descriptor open, so thousands cost none.
#pragma once

#include <filesystem>

#include "base/types.h"

namespace tokmill {

class MappedFile {
public:
    // Throws std::filesystem::filesystem_error.
    explicit MappedFile(const std::filesystem::path& path);
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;
    ~MappedFile();

    Bytes bytes() const { return bytes_; }

private:
    Bytes bytes_;
};

// Asks the system to start reading mapped bytes from disk, and returns at once.
void read_ahead(Bytes mapped);

// A number that grows when this thread waits for a mapped page to come from disk. It stays 0 where
// the system does not tell.
uint64_t disk_faults();

}  // namespace tokmill
