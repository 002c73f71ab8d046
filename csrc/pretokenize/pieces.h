// A segment of ordinary text on its way through the pre-tokenizers, with a bit for each byte that
// starts a piece. One object serves one thread, segment after segment.
#pragma once

#include "base/interrupt.h"
#include "pretokenize/bit_stream.h"
#include "pretokenize/char_masks.h"
#include "stage/stage.h"
#include "stage/text_versions.h"

namespace tokmill {

class Pieces {
public:
    // Makes all of `text` one piece. It must be a part of the newest version.
    void reset(Bytes text);

    Bytes text() const { return text_; }
    size_t blocks() const { return block_count(text_.size()); }

    // The bits at 0 and at the text's end mean nothing. A spare word follows the last block's.
    Bits starts() { return Bits(starts_.data()); }

    // Every byte of each piece that is to be left out.
    Bits dropped();
    bool has_dropped() const { return has_dropped_; }

    // Returns the class masks. They are made once, for the first stage that asks, and with that
    // stage's script.
    const BlockMasks* masks(Script script = kNoScript) {
        if (!has_masks_) has_wide_chars_ = classify_chars(text_, script, masks_.room(blocks() + 1));
        has_masks_ = true;
        return masks_.data();
    }

    // Returns masks that classify single bytes only, which are quicker to make.
    const BlockMasks* byte_masks() {
        BlockMasks* const masks = masks_.room(blocks() + 1);
        kernel().classify(text_.data(), text_.size(), masks);
        has_masks_ = false;
        return masks;
    }

    // Remembers the starts as those of words, before pieces are cut further at their seams.
    void keep_word_starts();
    Bits word_starts() { return Bits(word_starts_.data()); }

    // Records that every character is one byte, which may save making the masks.
    void note_single_bytes() { has_only_single_bytes_ = true; }

    // Whether there is any character of three bytes.
    bool has_wide_chars() {
        if (has_only_single_bytes_) return false;
        masks();
        return has_wide_chars_;
    }

    // Frees the extra memory that a huge input needed.
    void trim();

    TextVersions versions;
    Follows follows = Follows::kNothing;
    bool is_first_slice = true;  // of its document
    Interrupt* interrupt = nullptr;

    // Scratch space that a stage may use while it runs.
    Buffer<uint64_t> spare_bits;
    Buffer<uint16_t> spare_codes[2];

private:
    Bytes text_;
    Buffer<uint64_t> starts_, word_starts_, dropped_;
    Buffer<BlockMasks> masks_;
    bool has_dropped_ = false, has_masks_ = false, has_wide_chars_ = false,
         has_only_single_bytes_ = false;
};

// A stage that divides pieces further.
class PreTokenizer : public Stage {
public:
    virtual void split(Pieces& pieces) const = 0;

    // Whether it is right only on a segment that is still one piece.
    virtual bool must_come_first() const { return false; }

    // Whether a segment that was one piece still is afterwards.
    virtual bool keeps_whole() const { return false; }

    // Whether it asks which bytes come from a document's first character.
    virtual bool needs_alignments() const { return false; }

    // Whether a piece may end inside a character.
    virtual bool can_split_chars() const { return false; }
};

}  // namespace tokmill
