#include "pretokenize/char_masks.h"

#include "pretokenize/bit_stream.h"
#include "unicode/utf8.h"

namespace tokmill {

bool classify_chars(Bytes text, Script script, BlockMasks* masks) {
    const size_t blocks = block_count(text.size());
    kernel().classify(text.data(), text.size(), masks);
    BlockMasks& past_end = masks[blocks];
    past_end.of_class = {};
    past_end.present = past_end.script = past_end.inside = 0;

    uint64_t any_wide = 0;
    for (size_t block = 0; block < blocks; ++block) {
        BlockMasks& here = masks[block];
        if (here.lead == 0) continue;

        // Most Han needs no decoding, and is caseless and of both scripts.
        const uint64_t han = here.han_lead & here.continuation >> 1 & here.continuation >> 2;
        uint64_t inside = han << 1 | han << 2, wide = han;
        here.of_class[kCaseless] |= han | inside;
        uint64_t of_script = script == kNoScript ? 0 : han | inside;

        for_each_bit(here.lead & ~han, block, [&](size_t at) {
            const Char found = decode_utf8(text, at);
            const CharTraits traits = traits_of(found.code);
            const size_t kind = traits & kClassBits;
            const uint64_t span = (uint64_t{1} << found.size) - 1;
            const uint64_t script_span = (traits & script) != 0 ? span : 0;
            const size_t bit = at % kBlockSize;
            here.of_class[kind] |= span << bit;
            of_script |= script_span << bit;
            inside |= (span - 1) << bit;
            wide |= static_cast<uint64_t>(found.size == 3) << bit;
            if (bit + found.size > kBlockSize) {
                masks[block + 1].of_class[kind] |= span >> (kBlockSize - bit);
                masks[block + 1].script |= script_span >> (kBlockSize - bit);
                masks[block + 1].inside |= span >> (kBlockSize - bit);
            }
        });
        here.script |= of_script;
        here.inside |= inside;
        here.wide = wide;
        any_wide |= wide;
    }
    return any_wide != 0;
}

}  // namespace tokmill
