#include "unicode/text.h"

namespace tokmill {
namespace {

// GCC unrolls a loop of 16 whole, and then fails to vectorise it.
constexpr size_t kBlock = 32;

// Transcodes a block of characters below U+10000, with no surrogates. Mixed text would mispredict a
// branch on each one's size, so each becomes two 16-bit halves, and all four bytes are stored.
template <class Unit>
uint8_t* transcode_block(const Unit* block, uint8_t* out) {
    uint16_t halves[kBlock][2], sizes[kBlock];
    for (size_t i = 0; i < kBlock; ++i) {
        const auto code = static_cast<uint16_t>(block[i]);
        const uint16_t is_two = code >= 0x80 ? 0xFFFF : 0, is_three = code >= 0x800 ? 0xFFFF : 0;
        const auto as_two = static_cast<uint16_t>(0x80C0 | code >> 6 | (code & 0x3F) << 8);
        const auto as_three = static_cast<uint16_t>(0x80E0 | code >> 12 | (code << 2 & 0x3F00));
        halves[i][0] = (code & ~is_two) | (as_two & is_two & ~is_three) | (as_three & is_three);
        halves[i][1] = 0x80 | (code & 0x3F);
        sizes[i] = static_cast<uint16_t>(1 - is_two - is_three);
    }
    for (size_t i = 0; i < kBlock; ++i) {
        std::memcpy(out, halves[i], sizeof halves[i]);
        out += sizes[i];
    }
    return out;
}

// Goes a block at a time where it can, in loops that compilers vectorise.
template <class Unit>
uint8_t* transcode(const Text& text, const Unit* units, uint8_t* out) {
    const size_t length = text.length();
    for (size_t at = 0; at < length;) {
        if (at + kBlock <= length) {
            Unit block[kBlock];
            std::memcpy(block, units + at, sizeof block);
            Unit any = 0, unusual = 0;
            for (const Unit unit : block) any |= unit;
            if (any < 0x80) {
                for (size_t i = 0; i < kBlock; ++i) out[i] = static_cast<uint8_t>(block[i]);
                out += kBlock;
                at += kBlock;
                continue;
            }
            for (const Unit unit : block) unusual |= static_cast<Unit>(unit >> 11) == 0xD800 >> 11;
            if (unusual == 0 && char32_t{any} >> 16 == 0) {
                out = transcode_block(block, out);
                at += kBlock;
                continue;
            }
        }
        for (const size_t end = std::min(at + kBlock, length); at < end;) {
            const Char next = is_surrogate(units[at]) ? text.char_at(at) : Char{units[at], 1};
            out = encode_utf8(next.code, out);
            at += next.size;
        }
    }
    return out;
}

template <class Unit>
bool any_surrogate(const uint8_t* data, size_t length) {
    Unit any = 0;
    for (size_t at = 0; at < length; ++at) {
        any |= static_cast<Unit>(load<Unit>(data + at * sizeof(Unit)) >> 11) == 0xD800 >> 11;
    }
    return any != 0;
}

}  // namespace

bool Text::has_surrogates() const {
    if (form_ == kUcs2) return any_surrogate<uint16_t>(data_, length_);
    return form_ == kUcs4 && any_surrogate<uint32_t>(data_, length_);
}

char32_t Text::unit(size_t at) const {
    if (form_ == kUcs2) return load<uint16_t>(data_ + 2 * at);
    if (form_ == kUcs4) return load<uint32_t>(data_ + 4 * at);
    return data_[at];
}

Char Text::char_at(size_t at) const {
    if (form_ == kUtf8) return decode_utf8({data_, length_}, at);
    const char32_t code = unit(at);
    if (!is_surrogate(code)) return {code, 1};
    if (is_high_surrogate(code) && at + 1 < length_ && is_low_surrogate(unit(at + 1))) {
        return {join_surrogates(code, unit(at + 1)), 2};
    }
    return {kReplacementChar, 1};
}

Char Text::char_before(size_t end) const {
    if (const char32_t code = unit(end - 1); code < 0x80) return {code, 1};
    return char_at(char_start(end - 1));
}

size_t Text::char_start(size_t at) const {
    if (at >= length_) return length_;
    for (size_t back = 1; back < 4 && back <= at; ++back) {
        if (char_at(at - back).size > back) return at - back;
    }
    return at;
}

void Text::append_utf8(Buffer<uint8_t>& out) const {
    uint8_t* room = out.room(max_utf8_size() + 4);
    switch (form_) {
        case kUtf8:
            return out.append({data_, length_});
        case kLatin1:
            return out.set_end(transcode(*this, data_, room));
        case kUcs2:
            return out.set_end(transcode(*this, reinterpret_cast<const uint16_t*>(data_), room));
        case kUcs4:
            return out.set_end(transcode(*this, reinterpret_cast<const uint32_t*>(data_), room));
    }
}

}  // namespace tokmill
