// Reads many small text files at once, so that threads need not take turns at the GIL for each.
//
// This is only a fast path. It stops at the first file that needs more than reading: one that is
// not UTF-8, has a carriage return, cannot be read, or is not of the size that was planned.
#pragma once

#include <filesystem>

#include "corpus/framing.h"

namespace tokmill {

using SizedFile = std::pair<std::filesystem::path, uint32_t>;

JoinedTexts read_plain_files(std::span<const SizedFile> files);

}  // namespace tokmill
