#include "encode/encoder.h"

namespace tokmill {

Encoder::Encoder(const Vocabulary& vocabulary, const Pattern& pattern)
    : vocabulary_(vocabulary),
      splitter_(pattern, &vocabulary.seams()),
      merger_(vocabulary.make_merger()) {}

void Encoder::encode(const Text& text, const SpecialRules& specials, Interrupt& interrupt) {
    interrupt_ = &interrupt;
    starts_ = nullptr;
    splitter_.split(text, specials, *this, interrupt);
}

void Encoder::encode(const Text& text, const SpecialRules& specials, Interrupt& interrupt,
                     std::vector<size_t>& starts) {
    const size_t first = starts.size();
    interrupt_ = &interrupt;
    starts_ = &starts;
    splitter_.split(text, specials, *this, interrupt);

    size_t position = 0, offset = 0;
    for (size_t& start : std::span(starts).subspan(first)) {
        while (position < text.length()) {
            const Char next = text.char_at(position);
            const size_t size = next.code == kInvalidChar ? 1 : utf8_size(next.code);
            if (offset + size > start) break;
            offset += size;
            position += next.size;
        }
        start = position;
    }
}

void Encoder::encode_piece(Bytes piece, Interrupt& interrupt) {
    vocabulary_.encode_piece(piece, merger_, ids, interrupt);
}

void Encoder::reset() {
    ids.clear_and_trim();
    splitter_.trim();
    merger_.trim();
}

// Two loops with hardly a branch between them: the first starts loading every piece's bucket, and
// by the time that the second looks, they have arrived.
void Encoder::add_pieces(const uint8_t* text, std::span<const uint32_t> bounds) {
    const size_t count = bounds.size() - 1, first_id = ids.size();
    cache_.make_room();
    const PieceCache::Index index = cache_.index();

    PieceKey keys[kMaxPiecesAtOnce];
    const PieceCache::Bucket* homes[kMaxPiecesAtOnce];
    for (size_t i = 0; i < count; ++i) {
        keys[i] = key_of(text + bounds[i], bounds[i + 1] - bounds[i]);
        homes[i] = index.home(keys[i]);
        prefetch(homes[i]);
    }

    TokenId* end = ids.room(count * PieceCache::kInlineIds);
    for (size_t i = 0; i < count; ++i) {
        const PieceKey key = keys[i];
        const auto mismatch = [&](const PieceCache::Slot& slot) {
            return (slot.key.low ^ key.low) |
                   ((slot.key.high ^ key.high) & ~PieceCache::kCountMask);
        };
        const PieceCache::Slot& slot = homes[i]->slots[mismatch(homes[i]->slots[0]) != 0 ? 1 : 0];
        if (mismatch(slot) == 0) [[likely]] {
            std::memcpy(end, slot.ids, sizeof slot.ids);
            end += (slot.key.high ^ key.high) >> PieceCache::kCountShift;
        } else {
            ids.set_end(end);
            add_slowly({text + bounds[i], text + bounds[i + 1]});
            end = ids.room((count - i) * PieceCache::kInlineIds);
        }
    }
    ids.set_end(end);

    if (starts_ == nullptr) return;
    const uint8_t* at = text + bounds[0];
    for (const TokenId id : ids.view().subspan(first_id)) {
        starts_->push_back(splitter_.source_offset(at));
        at += vocabulary_.spellings().find(id).value_or(Bytes{}).size();
    }
}

void Encoder::add_special(const uint8_t* at, TokenId id) {
    ids.push_back(id);
    if (starts_ != nullptr) starts_->push_back(splitter_.source_offset(at));
}

void Encoder::add_slowly(Bytes piece) {
    if (piece.size() > PieceCache::kMaxPieceSize) return encode_piece(piece, *interrupt_);
    const PieceKey key = cache_.full_key(piece);
    if (cache_.find(key, piece, ids)) return;
    const size_t first = ids.size();
    encode_piece(piece, *interrupt_);
    cache_.add(key, piece, ids.view().subspan(first));
}

}  // namespace tokmill
