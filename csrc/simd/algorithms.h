// The kernel's functions, written once. Each instruction set includes this file inside a namespace
// of its own, after defining TOKMILL_TARGET, append_utf8(), make_keys() and two classes: Block, 64
// bytes with equal() and between(), and Uint32x8, eight uint32s that can be added and stored. The
// separate namespaces keep the linker from giving an old CPU a newer one's code.

// U+4E00 is E4 B8 80, and U+9F7F is E9 BD BF.
TOKMILL_TARGET inline uint64_t han_leads(const Block& block) {
    return (block.equal(0xE4) & block.between(0xB8, 0xBF) >> 1) | block.between(0xE5, 0xE8) |
           (block.equal(0xE9) & block.between(0x80, 0xBD) >> 1);
}

TOKMILL_TARGET void classify(const uint8_t* text, size_t size, BlockMasks* out) {
    for (size_t at = 0; at <= size; at += kBlockSize, ++out) {
        const Block block(text + at);
        const size_t left = size - at;
        const uint64_t present = left < kBlockSize ? (uint64_t{1} << left) - 1 : ~uint64_t{0};
        const uint64_t space = block.equal(' ') & present;
        const uint64_t upper = block.between('A', 'Z'), lower = block.between('a', 'z');
        const uint64_t digit = block.between('0', '9');
        out->of_class[kUpper] = upper & present;
        out->of_class[kLower] = lower & present;
        out->of_class[kCaseless] = 0;
        out->of_class[kMark] = 0;
        out->of_class[kNumber] = digit & present;
        out->of_class[kSymbol] = block.between('!', '~') & ~(upper | lower | digit) & present;
        out->of_class[kWhitespace] = (block.between('\t', '\r') & present) | space;
        out->space = space;
        out->newline = (block.equal('\n') | block.equal('\r')) & present;
        out->apostrophe = block.equal('\'') & present;
        out->slash = block.equal('/') & present;
        out->present = present;
        out->lead = block.between(0xC0, 0xFF) & present;
        out->continuation = out->lead == 0 ? 0 : block.between(0x80, 0xBF) & present;
        out->han_lead = out->lead == 0 ? 0 : han_leads(block) & present;
        out->of_class[kOther] = out->script = out->inside = out->wide = 0;
    }
}

// For each byte, the positions of its set bits.
alignas(64) constexpr auto kBitPositions = [] {
    std::array<std::array<uint32_t, 8>, 256> positions{};
    for (unsigned byte = 0; byte < positions.size(); ++byte) {
        size_t count = 0;
        for (uint32_t bit = 0; bit < 8; ++bit) {
            if ((byte >> bit & 1) != 0) positions[byte][count++] = bit;
        }
    }
    return positions;
}();

// Eight positions are always written for each byte, so that there is no loop exit to mispredict.
TOKMILL_TARGET uint32_t* list_bits(std::span<const uint64_t> words, uint32_t first, uint32_t* out) {
    Uint32x8 firsts(first);
    for (const uint64_t& word : words) {
        for (const uint8_t byte : std::span(reinterpret_cast<const uint8_t*>(&word), 8)) {
            (firsts + Uint32x8(kBitPositions[byte].data())).store(out);
            firsts = firsts + Uint32x8(8);
            out += std::popcount(uint64_t{byte});
        }
    }
    return out;
}

TOKMILL_TARGET inline uint64_t any_of(const Block& block, Bytes wanted) {
    uint64_t found = 0;
    for (const uint8_t byte : wanted) found |= block.equal(byte);
    return found;
}

TOKMILL_TARGET size_t find_pair(const uint8_t* text, size_t size, Bytes firsts, Bytes seconds) {
    for (size_t at = 0; at < size; at += kBlockSize) {
        uint64_t found = any_of(Block(text + at), firsts);
        if (found != 0 && !seconds.empty()) found &= any_of(Block(text + at + 1), seconds);
        if (found != 0) return at + static_cast<size_t>(std::countr_zero(found));
    }
    return size;
}

// A whole block is copied from each place where plain text starts, and is partly overwritten.
TOKMILL_TARGET Copied copy_json_text(Bytes input, uint8_t* out) {
    const uint8_t* const in = input.data();
    size_t read = 0, written = 0;
    for (size_t first = 0; first + 3 * kBlockSize <= input.size(); first += kBlockSize) {
        const Block block(in + first);
        uint64_t special = block.equal('"') | block.equal('\\') | block.between(0, 0x1F);
        std::memcpy(out + written, in + read, kBlockSize);
        for (; special != 0; special &= special - 1) {
            const size_t at = first + static_cast<size_t>(std::countr_zero(special));
            if (at < read) continue;  // it was escaped
            written += at - read;
            const uint8_t meaning = kJsonEscapes[in[at + 1]];
            if (in[at] != '\\' || meaning == 0) return {at, written};
            out[written++] = meaning;
            read = at + 2;
            std::memcpy(out + written, in + read, kBlockSize);
        }
        const size_t end = std::max(read, first + kBlockSize);
        written += end - read;
        read = end;
    }
    return {read, written};
}

template <class Id>
TOKMILL_TARGET void widen(const uint8_t* __restrict ids, size_t count, int64_t* __restrict out) {
    for (size_t i = 0; i < count; ++i) out[i] = load<Id>(ids + i * sizeof(Id));
}

constexpr Kernel make_kernel(std::string_view name) {
    return {name,      name == "avx2", append_utf8,    classify,        list_bits,
            make_keys, find_pair,      copy_json_text, widen<uint16_t>, widen<uint32_t>};
}
