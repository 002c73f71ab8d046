#include "encode/encoder.h"

#include "base/errors.h"
#include "simd/best_instructions.h"

namespace tokmill {
namespace {

// Anything shorter leaves no scratch space that is worth giving back.
constexpr size_t kLongText = 4096;

// A piece has no more ids than bytes. The hole also takes what a copy in chunks writes in excess.
constexpr size_t kHoleSize = kMaxBatchedPieceSize;
static_assert(kHoleSize % kChunk<TokenId> == 0);

}  // namespace

Encoder::Encoder(const Model& model, const Pipeline& pipeline, const TwoSteps* two_steps)
    : two_steps_(two_steps),
      splitter_(pipeline),
      worker_(two_steps != nullptr ? two_steps->early.make_worker() : model.make_worker()),
      takes_batches_(worker_->takes_batches()),
      has_seams_(pipeline.has_seams()),
      span_finder_(model, splitter_) {}

void Encoder::run(const Slice& slice, const AddedTokens& added, Interrupt& call_interrupt,
                  Keeping keeping) {
    interrupt = &call_interrupt;
    added_ = &added;
    finds_spans_ = keeping == Keeping::kSpansAndWords;
    has_seen_long_text_ |= slice.text.length() >= kLongText;
    splitter_.split(slice, added, *this, call_interrupt, keeping);
}

void Encoder::encode(const Slice& slice, const AddedTokens& added, Interrupt& interrupt) {
    add_text(slice, added, interrupt);
    encode_misses();
}

void Encoder::add_text(const Slice& slice, const AddedTokens& added, Interrupt& interrupt) {
    try {
        run(slice, added, interrupt, Keeping::kIds);
    } catch (const DisallowedSpecial&) {
        encode_misses();  // an earlier text's error comes first
        throw;
    }
}

void Encoder::encode(const Text& text, const AddedTokens& added, Interrupt& interrupt,
                     Buffer<TokenSpan>& spans, std::vector<std::string>* texts) {
    if (text.length() > kMaxSpannedLength)
        throw InputError("a text with spans is over the limit of 2 billion characters; divide it");
    const size_t first = spans.size();
    span_finder_.begin_text(spans, texts);
    run({text}, added, interrupt, Keeping::kSpansAndWords);
    if (!text.has_surrogates()) return;
    // A pair of surrogates is one character, which takes two places.
    for (size_t i = first; i < spans.size(); ++i)
        spans[i].end += text.char_at(spans[i].end - 1).size - 1;
}

void Encoder::encode_piece(Bytes piece, Interrupt& call_interrupt) {
    if (piece.empty()) return;
    if (piece.size() > kMaxUncutSize) throw InputError("a piece is over the limit of 1 GiB");
    interrupt = &call_interrupt;
    added_ = nullptr;
    const size_t first_id = ids.size();
    ++text_number;
    encode_uncached(piece);
    settle_if_needed(piece);
    if (two_steps_ == nullptr) return;
    TokenId* const first = ids.data() + first_id;
    const std::span early_ids(first, ids.size() - first_id);
    ids.set_end(late_merger_.merge(two_steps_->late, early_ids, first, *interrupt));
}

void Encoder::encode_uncached(Bytes piece) {
    has_seen_long_text_ |= piece.size() >= kLongText;
    worker_->encode(piece, ids, *this);
}

void Encoder::settle_if_needed(Bytes piece) {
    if (ids[ids.size() - 1] != kUnsettled) return;
    ids.set_end(&ids[ids.size() - 1]);
    worker_->settle(piece, ids, *this);
}

Bytes Encoder::word_up_to(Bytes piece) {
    return added_ != nullptr && has_seams_ ? splitter_.word_up_to(piece) : piece;
}

bool Encoder::allows(TokenId special) {
    has_met_special_ = true;
    if (added_ == nullptr || added_->only_verbatim) return false;
    return added_->allowed.has(special) || added_->allowed_after_normalizing.has(special);
}

void Encoder::reset() {
    ids.clear_and_trim();
    text_ends_.clear();
    miss_count_ = 0;
    if (!std::exchange(has_seen_long_text_, false)) return;
    splitter_.trim();
    worker_->trim();
    late_merger_.trim();
    span_finder_.trim();
}

void Encoder::add_pieces(const PieceList& list) {
    const size_t first_id = ids.size();
    ++text_number;
    two_steps_ == nullptr ? look_up(list) : add_in_two_steps(list);
    if (!finds_spans_) return;
    encode_misses();
    span_finder_.add_pieces(list, ids.view().subspan(first_id), *this);
}

void Encoder::add_in_two_steps(const PieceList& list) {
    const size_t first_id = ids.size();
    for (size_t first = 0, last = 0; last < list.count; ++last) {
        if (last + 1 < list.count && list.ends[last] == list.begins[last + 1]) continue;
        look_up_fragments(list, std::exchange(first, last + 1), last);
    }
    encode_misses();

    TokenId* end = ids.data() + first_id;
    TokenId* next = end;
    for (size_t i = 0; i < list.count; ++i) {
        TokenId* const first = next;
        for (size_t left = list[i].size(); left > 0;) left -= two_steps_->size_of(*next++);
        end = late_merger_.merge(two_steps_->late, {first, next}, end, *interrupt);
    }
    ids.set_end(end);
}

// Cuts pieces at the seams of the first step. No text may have been dropped between them.
void Encoder::look_up_fragments(const PieceList& list, size_t first, size_t last) {
    const uint32_t end = list.ends[last];
    uint32_t bounds[1 + kMaxPiecesAtOnce + kBlockSize];
    bounds[0] = list.begins[first];
    for (uint32_t block = bounds[0]; block < end; interrupt->check()) {
        uint32_t* next = bounds + 1;
        for (; block < end && next <= bounds + kMaxPiecesAtOnce - kBlockSize; block += kBlockSize) {
            uint64_t ends = two_steps_->seams.seams_after(list.text + block);
            if (end - block < kBlockSize) ends &= (uint64_t{1} << (end - block)) - 1;
            for (; first <= last && list.ends[first] <= block + kBlockSize; ++first) {
                ends |= uint64_t{1} << (list.ends[first] - block - 1);
            }
            next = kernel().list_bits({&ends, 1}, block + 1, next);
        }
        std::fill_n(next, kKeysAtOnce, 0);
        look_up({list.text, bounds, bounds + 1, static_cast<size_t>(next - bounds - 1)});
        bounds[0] = next[-1];
    }
}

// Every key is made first, so that a piece's bucket can start loading well before it is looked at.
void Encoder::look_up(const PieceList& list) {
    if (cache_.is_crowded()) {
        encode_misses();
        cache_.renew();
    }
    const size_t count = list.count;
    const PieceCache::Index& index = cache_.index();
    auto* const table = reinterpret_cast<uint8_t*>(index.buckets);
    const auto bucket_at = [table](uint32_t offset) {
        return reinterpret_cast<PieceCache::Bucket*>(table + offset);
    };

    PieceKey keys[kMaxPiecesAtOnce + kKeysAtOnce];
    uint32_t* const homes = homes_;
    kernel().make_keys(list, index.hash, index.shift, keys, homes);
    keys[count] = kLongPieceKey;  // it never hits, so the loop needs no other test for its end
    homes[count] = 0;
    for (size_t i = 0; i < std::min(count, kAhead); ++i) prefetch(bucket_at(homes[i]));

    TokenId* end = ids.room(count * PieceCache::kInlineIds);
    for (size_t i = 0;; ++i) {
        prefetch(bucket_at(homes[i + kAhead]));
        const PieceCache::Slot& slot = bucket_at(homes[i])->slots[0];
        const uint64_t spare_bits = slot.key.high ^ keys[i].high;
        if (((slot.key.low ^ keys[i].low) | (spare_bits & ~PieceCache::kCountMask)) == 0)
            [[likely]] {
            std::memcpy(end, slot.ids, sizeof slot.ids);
            end += spare_bits >> PieceCache::kCountShift;
            continue;
        }
        if (i == count) break;
        ids.set_end(end);
        const Bytes piece = list[i];
        if (piece.size() > kMaxShortPiece) {
            look_up_long(piece);
        } else {
            look_up_slow_path(*bucket_at(homes[i]), keys[i], piece);
        }
        end = ids.room(count * PieceCache::kInlineIds);
    }
    ids.set_end(end);
}

void Encoder::add_token(Bytes text, TokenId id) {
    ids.push_back(id);
    if (finds_spans_) span_finder_.add_token(text);
}

void Encoder::look_up_long(Bytes piece) {
    if (piece.size() > PieceCache::kMaxPieceSize) {
        encode_uncached(piece);
        return settle_if_needed(piece);
    }
    const PieceKey key = PieceCache::long_key(piece);
    look_up_slow_path(*cache_.index().home(key), key, piece);
}

// Handles a piece that is long, has many ids, is in its bucket's second slot, or is new.
void Encoder::look_up_slow_path(PieceCache::Bucket& home, const PieceKey& key, Bytes piece) {
    if (cache_.find(home, key, piece, ids)) return settle_if_needed(piece);
    if (!takes_batches_ || piece.size() > kMaxBatchedPieceSize) {
        const size_t first = ids.size();
        has_met_special_ = false;
        encode_uncached(piece);
        if (!has_met_special_) cache_.add(home, key, piece, ids.view().subspan(first));
        return settle_if_needed(piece);
    }
    Miss& miss = misses_[miss_count_++];
    miss.key = key;
    miss.home = &home;
    std::memcpy(miss.bytes, piece.data(), sizeof miss.bytes);
    miss.size = piece.size();
    miss.position = ids.size();
    miss.text = text_ends_.size();
    ids.set_end(ids.room(kHoleSize) + kHoleSize);
    if (miss_count_ == std::size(misses_)) encode_misses();
}

void Encoder::encode_misses() {
    if (miss_count_ == 0) return;
    const std::span<const Miss> misses(misses_, std::exchange(miss_count_, 0));

    // A new word tends to come again at once, so repeats are encoded only once.
    Bytes* const pieces = distinct_pieces_;
    const Miss* first_misses[kMaxBatchedPieces];
    uint8_t distinct_of[kMaxBatchedPieces] = {}, distinct_count = 0;
    for (size_t i = 0; i < misses.size(); ++i) {
        const Miss& miss = misses[i];
        uint8_t& distinct =
            distinct_by_hash_[reinterpret_cast<uintptr_t>(miss.home) / sizeof *miss.home % 256];
        if (distinct >= distinct_count || miss.size > kMaxShortPiece ||
            first_misses[distinct]->key != miss.key) {
            distinct = distinct_count++;
            first_misses[distinct] = &miss;
            pieces[distinct] = {miss.bytes, miss.size};
        }
        distinct_of[i] = distinct;
    }
    missed_ids_.clear();
    worker_->encode_pieces({pieces, distinct_count}, missed_ids_, distinct_offsets_ + 1);
    for (size_t distinct = 0; distinct < distinct_count; ++distinct) {
        cache_.add(*first_misses[distinct]->home, first_misses[distinct]->key, pieces[distinct],
                   ids_of(distinct));
    }
    move_text_ends(misses, distinct_of);
    fill_holes(misses, distinct_of);
}

// Moves the texts' ends to where they will be once the holes before them have closed.
void Encoder::move_text_ends(std::span<const Miss> misses, const uint8_t* distinct_of) {
    size_t unused = 0, next = 0;
    for (size_t text = misses[0].text; text < text_ends_.size(); ++text) {
        for (; next < misses.size() && misses[next].text <= text; ++next)
            unused += kHoleSize - ids_of(distinct_of[next]).size();
        text_ends_[text] -= unused;
    }
}

// Copies each miss's ids into its hole, and moves the ids that follow up to them.
void Encoder::fill_holes(std::span<const Miss> misses, const uint8_t* distinct_of) {
    missed_ids_.room(kChunk<TokenId>);
    const TokenId* const old_end = ids.room(kChunk<TokenId>);
    TokenId* end = ids.data() + misses[0].position;
    with_best_instructions([&] {
        for (size_t i = 0; i < misses.size(); ++i) {
            const TokenId* const after_hole = ids.data() + misses[i].position + kHoleSize;
            const TokenId* const next =
                i + 1 < misses.size() ? ids.data() + misses[i + 1].position : old_end;
            end = copy_in_chunks(ids_of(distinct_of[i]), end);
            end = copy_in_chunks(std::span(after_hole, next), end);
        }
    });
    ids.set_end(end);
}

}  // namespace tokmill
