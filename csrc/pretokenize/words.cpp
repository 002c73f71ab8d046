#include "pretokenize/words.h"

#include "simd/best_instructions.h"
#include "unicode/tokenizers_chars.h"

namespace tokmill {
namespace {

constexpr char32_t kFirstOfFourBytes = 0x10000;

bool has_wide_space(Bytes text) {
    const Bytes firsts = to_bytes("\xC2\xE1\xE2\xE3"), seconds = to_bytes("\x80\x81\x85\x9A\xA0");
    for (size_t at = 0; at < text.size(); ++at) {
        at += kernel().find_pair(&text[at], text.size() - at, firsts, seconds);
        if (at < text.size() && class_of(decode_utf8(text, at).code) == kWhitespace) return true;
    }
    return false;
}

void copy_with_plain_spaces(const uint8_t* __restrict in, size_t size, uint8_t* __restrict out) {
    for (size_t at = 0; at < size; ++at)
        out[at] = static_cast<uint8_t>(in[at] - '\t') <= '\r' - '\t' ? ' ' : in[at];
}

// As a prefix, each space comes from the character after it.
void write_sources(const uint8_t* __restrict text, uint32_t size, uint32_t* __restrict sources) {
    for (uint32_t at = 0; at < size; ++at) sources[at] = at + (text[at] == ' ' ? 1 : 0);
    sources[size - 1] = size - 1;
}

// Puts a space first, and one in place of each white space.
Bytes with_plain_spaces(Bytes text, TextVersions& versions) {
    Draft draft(versions, text);
    draft.append(to_bytes(" "), 0);
    const size_t size = text.size();
    uint8_t* const out = draft.text.room(size);
    uint32_t* const sources = draft.sources != nullptr ? draft.sources->room(size) : nullptr;
    with_best_instructions([&] {
        copy_with_plain_spaces(text.data(), size, out);
        if (sources != nullptr) write_sources(out, static_cast<uint32_t>(size), sources);
    });
    draft.text.set_end(out + size);
    if (sources != nullptr) draft.sources->set_end(sources + size);
    return draft.finish();
}

}  // namespace

WordSplit::WordSplit(bool isolates_punctuation)
    : isolates_punctuation_(isolates_punctuation), kinds_(kFirstOfFourBytes, kInWord) {
    for (char32_t code = 0; code < kFirstOfFourBytes; ++code) {
        // This test saves a search. In this range, all of tokenizers' punctuation is in kSymbol.
        if (class_of(code) != kWhitespace && class_of(code) != kSymbol) continue;
        kinds_[code] = kind_of(code);
        uint8_t bytes[4];
        encode_utf8(code, bytes);
        may_start_break_[bytes[0]] |= kinds_[code] != kInWord;
    }
    may_start_break_[0xF0] = isolates_punctuation;
}

WordSplit::Kind WordSplit::kind_of(char32_t code) const {
    if (class_of(code) == kWhitespace) return kSpace;
    return isolates_punctuation_ && tokenizers::is_punctuation(code) ? kPunctuation : kInWord;
}

void WordSplit::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    const BlockMasks* const masks = pieces.byte_masks();
    const Bits starts = pieces.starts(), dropped = pieces.dropped();
    const uint64_t isolating = isolates_punctuation_ ? ~uint64_t{0} : 0;
    After after_break;
    for (size_t block = 0; block < pieces.blocks(); ++block) {
        const BlockMasks& here = masks[block];
        const uint64_t breaks = here.of_class[kWhitespace] | (here.of_class[kSymbol] & isolating);
        starts.word(block) |= breaks | after_break(breaks);
        dropped.word(block) |= here.of_class[kWhitespace];

        for_each_bit(here.lead & ~here.han_lead, block, [&](size_t at) {
            if (!may_start_break_[text[at]]) return;
            const Char found = decode_utf8(text, at);
            if (found.code == kInvalidChar) return;
            const Kind kind = found.size < 4 ? kinds_[found.code] : kind_of(found.code);
            if (kind == kInWord) return;
            starts.set(at);
            starts.set(at + found.size);
            for (size_t i = 0; kind == kSpace && i < found.size; ++i) dropped.set(at + i);
        });
    }
}

Cut WordSplit::judge_cut(Neighbours& neighbours) const {
    const bool is_in_word =
        kind_of(neighbours.left) == kInWord && kind_of(neighbours.right) == kInWord;
    return is_in_word ? Cut::kHarmless : Cut::kBoundary;
}

void SpacedWords::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    if (has_wide_space(text) || find_string(text, 0, to_bytes(space_symbol_)) < text.size()) {
        words_.split(pieces);
        return metaspace_.split(pieces);
    }
    pieces.reset(with_plain_spaces(text, pieces.versions));
    const BlockMasks* const masks = pieces.byte_masks();
    const Bits starts = pieces.starts(), dropped = pieces.dropped();
    const auto in_words = [&](size_t block) {
        return block < pieces.blocks() ? masks[block].present & ~masks[block].space : 0;
    };
    for (size_t block = 0; block < pieces.blocks(); ++block) {
        starts.word(block) = masks[block].space;
        dropped.word(block) = masks[block].space & ~before(in_words(block), in_words(block + 1));
    }
}

Cut SpacedWords::judge_cut(Neighbours& neighbours) const {
    return words_.judge_cut(neighbours) == Cut::kBoundary ? Cut::kBoundary : Cut::kUnsafe;
}

}  // namespace tokmill
