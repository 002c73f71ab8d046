#include "corpus/small_files.h"

#include <fstream>

#include "unicode/utf8.h"

namespace tokmill {

JoinedTexts read_plain_files(std::span<const SizedFile> files) {
    JoinedTexts texts;
    for (const auto& [path, size] : files) {
        std::ifstream file(path, std::ios::binary);
        uint8_t* const start = texts.bytes.room(size_t{size} + 1);
        file.read(reinterpret_cast<char*>(start), std::streamsize{size} + 1);
        if (!file.eof() || file.gcount() != size) break;
        const Bytes text(start, size);
        if (valid_utf8_prefix(text) != size || to_chars(text).find('\r') != std::string::npos)
            break;
        texts.bytes.set_end(start + size);
        texts.end_text();
    }
    return texts;
}

}  // namespace tokmill
