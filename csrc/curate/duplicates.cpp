#include "curate/duplicates.h"

#include <bit>
#include <numeric>

#include "base/errors.h"
#include "base/hash.h"
#include "base/pages.h"

namespace tokmill {

// For any one block, each step is a bijection of the whole state, so no earlier byte is forgotten.
std::array<uint64_t, 2> hash_128(Bytes data) {
    constexpr size_t kBlock = 16;
    uint64_t left = kGoldenRatio, right = data.size();
    const auto absorb = [&](const uint8_t* block) {
        const uint64_t first = scramble(left ^ load<uint64_t>(block));
        const uint64_t second = scramble((right + kGoldenRatio) ^ load<uint64_t>(block + 8));
        left = first + second;
        right = std::rotl(second, 23) ^ left;
    };
    size_t at = 0;
    for (; at + kBlock <= data.size(); at += kBlock) absorb(data.data() + at);
    std::array<uint8_t, kBlock> last{};
    std::ranges::copy(data.subspan(at), last.begin());
    last.back() = static_cast<uint8_t>(data.size() - at);
    absorb(last.data());
    return {left, right};
}

std::vector<int64_t> first_equal_keys(std::span<const uint64_t> keys, size_t width,
                                      Interrupt& interrupt) {
    constexpr size_t kAhead = 16;  // keys whose slots are being fetched from memory
    constexpr uint32_t kEmpty = ~uint32_t{0};
    if (width == 0 || keys.size() / width >= kEmpty) throw InputError("there are too many keys");
    const size_t count = keys.size() / width;
    std::vector<uint32_t> slots(2 * count + 1, kEmpty);
    const auto key = [&](size_t index) { return keys.subspan(index * width, width); };
    const auto home = [&](size_t index) {
        return multiply_wide(scramble(key(index)[0] ^ kProcessSeed[0]), slots.size()).high;
    };
    std::vector<int64_t> firsts(count);
    for (size_t index = 0; index < count; ++index) {
        if (index % 4096 == 0) interrupt.check();
        prefetch(&slots[home(std::min(index + kAhead, count - 1))]);
        size_t slot = home(index);
        while (slots[slot] != kEmpty && !std::ranges::equal(key(slots[slot]), key(index)))
            slot = slot + 1 == slots.size() ? 0 : slot + 1;
        if (slots[slot] == kEmpty) slots[slot] = static_cast<uint32_t>(index);
        firsts[index] = slots[slot];
    }
    return firsts;
}

DisjointSets::DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
}

int64_t DisjointSets::root_of(int64_t number) {
    if (static_cast<size_t>(number) >= parents_.size()) throw InputError("no such document");
    const auto parent = [&](int64_t of) -> int64_t& { return parents_[static_cast<size_t>(of)]; };
    while (parent(number) != number) {
        parent(number) = parent(parent(number));
        number = parent(number);
    }
    return number;
}

void DisjointSets::join(int64_t first, int64_t second) {
    const int64_t one = root_of(first), other = root_of(second);
    parents_[static_cast<size_t>(std::max(one, other))] = std::min(one, other);
}

}  // namespace tokmill
