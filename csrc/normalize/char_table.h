// What each character becomes by itself, for the normalizers that go one character at a time.
#pragma once

#include <atomic>
#include <functional>

#include "stage/stage.h"
#include "stage/text_versions.h"

namespace tokmill {

// A lazily filled table from a character to its replacement.
class CharTable {
public:
    // Returns the character's replacement, or nothing if that depends on the characters around it.
    using Rule = std::function<std::optional<std::string>(char32_t)>;

    explicit CharTable(Rule rule);
    CharTable(const CharTable&) = delete;
    CharTable& operator=(const CharTable&) = delete;
    ~CharTable();

    // Writes the replacements from `at` on. Returns where it met a character with none, or the end.
    size_t rewrite(Bytes text, size_t at, Draft& draft) const;

    // A very long replacement counts as none. A byte that is not UTF-8 stays as it is, and has none
    // here.
    std::optional<Bytes> replacement_of(char32_t code) const;

    // A cut is harmless between two characters that each have a replacement of their own.
    Cut judge_cut(Neighbours& neighbours) const;

private:
    static constexpr size_t kPageSize = 256;
    static constexpr uint8_t kNoReplacement = 0xFF;

    // One character's replacement in UTF-8. Its size is kNoReplacement if there is none.
    struct Entry {
        uint8_t bytes[15];
        uint8_t size;
    };

    using Page = std::array<Entry, kPageSize>;

    // What becomes of printable ASCII, which can then go eight characters at a time.
    enum Ascii : uint8_t { kKept, kLowered, kChangedOtherwise };

    // What becomes of every common ideograph, if it is the same for all. Entries for them all would
    // fill the CPU's caches.
    enum Han : uint8_t { kNotClassified, kHanKept, kHanSpaced, kHanChangedOtherwise };

    const Entry& entry_of(char32_t code) const {
        const Page* page = pages_[code / kPageSize].load(std::memory_order_acquire);
        return (page != nullptr ? *page : fill_page(code / kPageSize))[code % kPageSize];
    }

    const Page& fill_page(size_t number) const;
    Ascii classify_ascii() const;
    Han classify_han() const;

    template <bool kKeepsAlignments>
    size_t rewrite_some(Bytes text, size_t at, size_t stop, Draft& draft) const;

    Rule rule_;
    // Each is filled when it is first needed, since few texts have more than a few scripts.
    mutable std::array<std::atomic<const Page*>, kInvalidChar / kPageSize> pages_{};
    mutable std::atomic<Han> han_ = kNotClassified;
    Ascii ascii_;
    bool makes_space_of_line_break_;
};

}  // namespace tokmill
