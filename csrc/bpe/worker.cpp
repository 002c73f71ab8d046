// From a piece to its ids: merging, and falling back where a symbol has no id.
#include "bpe/model.h"

namespace tokmill {

static_assert(ShortMerger::kMaxPieces == kMaxBatchedPieces &&
              ShortMerger::kMaxSize == kMaxBatchedPieceSize);

// One thread's worker for a BpeModel.
class BpeModel::BpeWorker final : public Worker {
public:
    explicit BpeWorker(const BpeModel& model) : model_(model), merger_(model.make_merger()) {}

    void encode(Bytes piece, Buffer<TokenId>& ids, Call& call) override {
        append_ids(piece, merger_.merge(piece, *call.interrupt), ids);
    }

    bool takes_batches() const override { return true; }

    void encode_pieces(std::span<const Bytes> pieces, Buffer<TokenId>& ids, size_t* ends) override {
        ShortMerger& merger = merger_.short_pieces;
        merger.merge(pieces);
        for (size_t i = 0; i < pieces.size(); ++i) {
            // Four ids are always prefetched, so that there is no loop to mispredict.
            for (const Symbol symbol : std::span(merger.result(i).data(), 4))
                prefetch(model_.ids_.data() + std::min<size_t>(symbol, model_.ids_.size()));
        }
        for (size_t i = 0; i < pieces.size(); ++i) {
            append_ids(pieces[i], merger.result(i), ids);
            ends[i] = ids.size();
        }
    }

    std::vector<Range> locate(Bytes piece, Call& call) override {
        const std::span<const Symbol> symbols = merger_.merge(piece, *call.interrupt);
        if (whole_piece_id(piece, symbols) != kNoToken) return {{0, piece.size()}};
        std::vector<Range> ranges;
        size_t end = 0;
        fall_back(piece, symbols, [&](TokenId, size_t size) {
            ranges.push_back({end, end + size});
            end += size;
        });
        return ranges;
    }

    void trim() override { merger_.trim(); }

private:
    void append_ids(Bytes piece, std::span<const Symbol> symbols, Buffer<TokenId>& out) const {
        if (const TokenId id = whole_piece_id(piece, symbols); id != kNoToken)
            return out.push_back(id);
        TokenId* end = out.room(symbols.size());
        for (const Symbol symbol : symbols) {
            if (model_.ids_[symbol] == kNoToken) [[unlikely]] {
                return fall_back(piece, symbols, [&](TokenId id, size_t) { out.push_back(id); });
            }
            *end++ = model_.ids_[symbol];
        }
        out.set_end(end);
    }

    TokenId whole_piece_id(Bytes piece, std::span<const Symbol> symbols) const {
        if (!model_.whole_pieces_ || symbols.size() == 1) return kNoToken;
        if (const TokenId id = model_.unreachable_.find(piece); id != kNoToken) return id;
        // To tokenizers, the name of a byte's token is a token like any other.
        constexpr std::string_view kDigits = "0123456789ABCDEF";
        const std::string_view name = to_chars(piece);
        if (name.size() != 6 || !name.starts_with("<0x") || !name.ends_with('>')) return kNoToken;
        const size_t high = kDigits.find(name[3]), low = kDigits.find(name[4]);
        if (std::max(high, low) >= kDigits.size()) return kNoToken;
        return model_.fallback_.byte_id(static_cast<uint8_t>(16 * high + low));
    }

    // Calls emit(id, size) for each token. As in tokenizers, an unknown id is put off until
    // something known comes, and so goes after the byte tokens that follow it.
    template <class Emit>
    void fall_back(Bytes piece, std::span<const Symbol> symbols, Emit emit) const {
        const Fallback& fallback = model_.fallback_;
        size_t unknown_size = 0;
        const auto flush_unknown = [&] {
            if (unknown_size > 0) emit(fallback.unknown, std::exchange(unknown_size, 0));
        };
        for (size_t next = 0, at = 0; next < symbols.size();) {
            const size_t begin = at;
            const Symbol symbol = symbols[next++];
            at += model_.sizes_[symbol];
            if (model_.ids_[symbol] != kNoToken) {
                flush_unknown();
                emit(model_.ids_[symbol], at - begin);
                continue;
            }
            const size_t char_end =
                model_.over_chars_ ? begin + decode_utf8(piece, begin).size : at;
            while (at < char_end) at += model_.sizes_[symbols[next++]];
            const Bytes unit = piece.subspan(begin, at - begin);
            if (fallback.has_byte_ids_for(unit)) {
                for (const uint8_t byte : unit) emit(fallback.byte_id(byte), 1);
                continue;
            }
            if (fallback.unknown == kNoToken) throw_missing(unit);
            if (!fallback.fuses_unknown) flush_unknown();
            unknown_size += unit.size();
        }
        flush_unknown();
    }

    const BpeModel& model_;
    Merger merger_;
};

std::unique_ptr<Model::Worker> BpeModel::make_worker() const {
    return std::make_unique<BpeWorker>(*this);
}

size_t BpeModel::width_of(TokenId id, bool starts_piece) const {
    if (id == fallback_.unknown) return 0;
    if (std::ranges::count(fallback_.byte_ids, id) == 0) return token_bytes().at(id).size();
    return whole_pieces_ && starts_piece ? 0 : 1;  // the piece may be the byte's name
}

}  // namespace tokmill
