#include "vocab/named_tokens.h"

#include <array>
#include <bit>

#include "base/buffer.h"
#include "base/hash.h"
#include "base/pages.h"
#include "unicode/byte_alphabet.h"
#include "unicode/utf8.h"

namespace tokmill {
namespace {

uint64_t hash_of(Bytes name) {
    uint64_t state = kProcessSeed[0] + name.size();
    for (; name.size() > 8; name = name.subspan(8)) {
        state = fold_multiply(state ^ load<uint64_t>(name.data()), kProcessSeed[1] | 1);
    }
    uint64_t rest = 0;
    if (name.size() >= 4) {
        rest = uint64_t{load<uint32_t>(name.data())} << 32 | load<uint32_t>(name.last(4).data());
    } else if (!name.empty()) {
        rest = uint64_t{name.front()} << 16 | uint64_t{name[name.size() / 2]} << 8 | name.back();
    }
    return scramble(state ^ rest);
}

constexpr std::array<int16_t, 0x144> kByteOfChar = [] {
    std::array<int16_t, 0x144> bytes{};
    bytes.fill(-1);
    for (size_t byte = 0; byte < 256; ++byte) bytes[kCharOfByte[byte]] = static_cast<int16_t>(byte);
    return bytes;
}();

// Returns false if the name stands for no bytes.
bool name_to_bytes(Bytes name, const NameFormat& name_format, Buffer<uint8_t>& out) {
    out.clear();
    uint8_t* end = out.room(name.size());
    for (size_t at = 0; at < name.size();) {
        const Char next = decode_utf8(name, at);
        if (name_format.is_byte_level) {
            if (next.code >= kByteOfChar.size() || kByteOfChar[next.code] < 0) return false;
            *end++ = static_cast<uint8_t>(kByteOfChar[next.code]);
        } else if (next.code == name_format.space_symbol) {
            *end++ = ' ';
        } else if (next.code == ' ' || next.code == kInvalidChar) {
            return false;
        } else {
            end = encode_utf8(next.code, end);
        }
        at += next.size;
    }
    out.set_end(end);
    return true;
}

}  // namespace

NamedTokens::NamedTokens(TokenList names, const TokenList& merges, size_t prefix_size)
    : names_(std::move(names)),
      slots_(std::bit_ceil(names_.size() * 3 / 2 + 1)),
      is_repeated_later_(names_.size()) {
    for (uint32_t index = 0; index < names_.size(); ++index) {
        const uint64_t hash = hash_of(names_.bytes(index));
        Slot& slot = slots_[slot_of(names_.bytes(index), hash)];
        if (slot.index != kNone) is_repeated_later_[slot.index] = true;
        slot = {static_cast<uint32_t>(hash >> 32), index};
    }
    read_merges(merges, prefix_size);
}

size_t NamedTokens::slot_of(Bytes name, uint64_t hash) const {
    for (size_t at = hash;; ++at) {
        at &= slots_.size() - 1;
        const Slot slot = slots_[at];
        if (slot.index == kNone) return at;
        if (slot.hash == hash >> 32 && to_chars(names_.bytes(slot.index)) == to_chars(name)) {
            return at;
        }
    }
}

uint32_t NamedTokens::index_of(Bytes name) const {
    return slots_[slot_of(name, hash_of(name))].index;
}

void NamedTokens::read_merges(const TokenList& merges, size_t prefix_size) {
    // The names of a few merges are hashed first, so that their slots are loaded side by side.
    constexpr size_t kAtOnce = 16;
    merges_.reserve(merges.size());
    std::array<std::string, kAtOnce> without_prefix;
    for (size_t first = 0; first < merges.size(); first += kAtOnce) {
        const size_t count = std::min(kAtOnce, merges.size() - first);
        std::array<Bytes, 3 * kAtOnce> names;
        std::array<uint64_t, 3 * kAtOnce> hashes{};
        std::array<uint32_t, 3 * kAtOnce> found{};
        for (size_t i = 0; i < count; ++i) {
            const Bytes both = merges.bytes(first + i);
            const size_t left_size = std::min<size_t>(merges.id(first + i), both.size());
            names[3 * i] = both.first(left_size);
            names[3 * i + 1] = both.subspan(left_size);
            names[3 * i + 2] = both;
            if (prefix_size == 0) continue;
            without_prefix[i] = to_chars(both);
            names[3 * i + 2] = to_bytes(without_prefix[i].erase(left_size, prefix_size));
        }
        for (size_t i = 0; i < 3 * count; ++i) {
            hashes[i] = hash_of(names[i]);
            prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
        }
        for (size_t i = 0; i < 3 * count; ++i) {
            found[i] = slots_[slot_of(names[i], hashes[i])].index;
            if (found[i] != kNone) continue;
            throw InputError("in merge " + std::to_string(first + i / 3 + 1) + ", the token " +
                             quoted(names[i]) +
                             " is missing; the file is damaged, so fetch or make it again");
        }
        for (size_t i = 0; i < count; ++i) {
            merges_.push_back({found[3 * i], found[3 * i + 1], found[3 * i + 2]});
        }
    }

    is_in_a_merge_.resize(names_.size());
    for (const auto [left, right, merged] : merges_) {
        is_in_a_merge_[left] = is_in_a_merge_[right] = is_in_a_merge_[merged] = true;
    }
}

std::optional<TokenId> NamedTokens::id_of(Bytes name) const {
    const uint32_t index = index_of(name);
    return index == kNone ? std::nullopt : std::optional(names_.id(index));
}

bool NamedTokens::is_in_a_merge(Bytes name) const {
    const uint32_t index = index_of(name);
    return index != kNone && is_in_a_merge_[index];
}

NamedTokens::ByteVocabulary NamedTokens::to_byte_vocabulary(
    const NameFormat& name_format, const std::vector<std::string>& left_out) const {
    std::vector<bool> is_token(names_.size(), true);
    for (const std::string& name : left_out) {
        if (const uint32_t index = index_of(to_bytes(name)); index != kNone)
            is_token[index] = false;
    }
    ByteVocabulary vocabulary;
    vocabulary.tokens.reserve(names_.size(), names_.total_size());
    Buffer<uint8_t> token;
    std::vector<uint32_t> first_place(names_.size() + 1);
    for (size_t index = 0; index < names_.size(); ++index) {
        first_place[index + 1] =
            first_place[index] + static_cast<uint32_t>(names_.bytes(index).size()) + 1;
        if (!is_token[index]) continue;
        is_token[index] =
            !is_repeated_later_[index] && name_to_bytes(names_.bytes(index), name_format, token);
        if (is_token[index]) {
            vocabulary.tokens.add(token.view(), names_.id(index));
        } else {
            vocabulary.inert.add(names_.bytes(index), names_.id(index));
        }
    }

    // Where a pair is listed twice, its last place counts. A pair is a place inside a name.
    std::vector<bool> is_seen(first_place.back());
    std::vector<Merge>& merges = vocabulary.merges.merges;
    merges.reserve(merges_.size());
    for (size_t number = merges_.size(); number-- > 0;) {
        const auto [left, right, merged] = merges_[number];
        const size_t place = first_place[merged] + names_.bytes(left).size();
        if (is_seen[place] || !is_token[left] || !is_token[right] || !is_token[merged]) continue;
        is_seen[place] = true;
        merges.push_back({names_.id(left), names_.id(right), names_.id(merged)});
    }
    std::ranges::reverse(merges);
    return vocabulary;
}

}  // namespace tokmill
