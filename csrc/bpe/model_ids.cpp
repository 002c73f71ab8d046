// From a piece's symbols to its ids, falling back where a symbol has none.
#include "bpe/model.h"

namespace tokmill {
namespace {

std::string to_hex(uint32_t value, size_t least_digits, std::string_view digits) {
    std::string text;
    for (; value != 0 || text.size() < least_digits; value /= 16) {
        text.insert(text.begin(), digits[value % 16]);
    }
    return text;
}

}  // namespace

void BpeModel::throw_missing(Bytes unit) {
    std::string name = "byte 0x" + to_hex(unit[0], 2, "0123456789abcdef");
    if (unit[0] > ' ' && unit[0] <= '~') name += " (" + quoted(unit) + ")";
    if (const Char first = decode_utf8(unit, 0); first.size > 1) {
        name = "character U+" + to_hex(first.code, 4, "0123456789ABCDEF");
    }
    throw InputError("the vocabulary has no token for the " + name);
}

TokenId BpeModel::whole_piece_id(Bytes piece, std::span<const Symbol> symbols) const {
    if (!whole_pieces_ || symbols.size() == 1) return kNoToken;
    if (!unreachable_.empty()) {
        const auto found = unreachable_.find(std::string(to_chars(piece)));
        if (found != unreachable_.end()) return found->second;
    }
    // To tokenizers, the name of a byte's token is a token like any other.
    const bool may_name_byte = !fallback_.byte_ids.empty() && to_chars(piece).starts_with("<0x");
    for (uint32_t byte = 0; may_name_byte && byte < 256; ++byte) {
        if (to_chars(piece) == "<0x" + to_hex(byte, 2, "0123456789ABCDEF") + ">") {
            return fallback_.byte_ids[byte];
        }
    }
    return kNoToken;
}

// Calls emit(id, size) for each token. As in tokenizers, an unknown id is put off until something
// known comes, and so goes after the byte tokens that follow it.
template <class Emit>
void BpeModel::fall_back(Bytes piece, std::span<const Symbol> symbols, Emit emit) const {
    size_t unknown_size = 0;
    const auto flush_unknown = [&] {
        if (unknown_size > 0) emit(fallback_.unknown, std::exchange(unknown_size, 0));
    };
    for (size_t next = 0, at = 0; next < symbols.size();) {
        const size_t begin = at;
        const Symbol symbol = symbols[next++];
        at += sizes_[symbol];
        if (ids_[symbol] != kNoToken) {
            flush_unknown();
            emit(ids_[symbol], at - begin);
            continue;
        }
        const size_t char_end = over_chars_ ? begin + decode_utf8(piece, begin).size : at;
        while (at < char_end) at += sizes_[symbols[next++]];
        const Bytes unit = piece.subspan(begin, at - begin);
        if (std::ranges::all_of(unit, [&](uint8_t byte) { return byte_id(byte) != kNoToken; })) {
            for (const uint8_t byte : unit) emit(byte_id(byte), 1);
            continue;
        }
        if (fallback_.unknown == kNoToken) throw_missing(unit);
        if (!fallback_.fuses_unknown) flush_unknown();
        unknown_size += unit.size();
    }
    flush_unknown();
}

void BpeModel::append_ids(Bytes piece, std::span<const Symbol> symbols,
                          Buffer<TokenId>& out) const {
    if (const TokenId id = whole_piece_id(piece, symbols); id != kNoToken) return out.push_back(id);
    TokenId* end = out.room(symbols.size());
    for (const Symbol symbol : symbols) {
        if (ids_[symbol] == kNoToken) [[unlikely]] {
            return fall_back(piece, symbols, [&](TokenId id, size_t) { out.push_back(id); });
        }
        *end++ = ids_[symbol];
    }
    out.set_end(end);
}

std::vector<size_t> BpeModel::token_sizes(Bytes piece, std::span<const Symbol> symbols) const {
    if (whole_piece_id(piece, symbols) != kNoToken) return {piece.size()};
    std::vector<size_t> sizes;
    fall_back(piece, symbols, [&](TokenId, size_t size) { sizes.push_back(size); });
    return sizes;
}

}  // namespace tokmill
