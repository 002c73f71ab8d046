#include "unicode/text.h"

namespace tokmill {
namespace {

// Runs of ASCII go a block at a time, in loops that compilers vectorise.
template <class Unit>
uint8_t* transcode(const Text& text, const Unit* units, uint8_t* out) {
    constexpr size_t kBlock = 16;
    const size_t length = text.length();
    for (size_t at = 0; at < length;) {
        if (at + kBlock <= length) {
            Unit block[kBlock];
            std::memcpy(block, units + at, sizeof block);
            Unit any = 0;
            for (const Unit unit : block) any |= unit;
            if (any < 0x80) {
                for (size_t i = 0; i < kBlock; ++i) out[i] = static_cast<uint8_t>(block[i]);
                out += kBlock;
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

}  // namespace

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

Char Text::char_before(size_t end) const { return char_at(char_start(end - 1)); }

size_t Text::char_start(size_t at) const {
    if (at >= length_) return length_;
    for (size_t back = 1; back < 4 && back <= at; ++back) {
        if (char_at(at - back).size > back) return at - back;
    }
    return at;
}

void Text::append_utf8(Buffer<uint8_t>& out) const {
    uint8_t* room = out.room(max_utf8_size());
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
