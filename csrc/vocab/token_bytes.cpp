#include "vocab/token_bytes.h"

namespace tokmill {

TokenBytes::TokenBytes(const TokenList& tokens, const TokenList& added) {
    const size_t count = tokens.size() + added.size();
    dense_.resize(count + count / 8 + 256);
    for (size_t i = 0; i < tokens.size(); ++i) {
        if (add(tokens.bytes(i), tokens.id(i))) continue;
        throw InputError("the tokens " + quoted(find(tokens.id(i)).value_or(Bytes())) + " and " +
                         quoted(tokens.bytes(i)) + " both have the rank " +
                         std::to_string(tokens.id(i)) + "; each needs a rank of its own");
    }
    for (size_t i = 0; i < added.size(); ++i) add(added.bytes(i), added.id(i));
}

bool TokenBytes::add(Bytes token, TokenId id) {
    Entry& entry = id < dense_.size() ? dense_[id] : sparse_[id];
    if (entry.size != kUnknown) return false;
    if (token.size() <= kMaxShort) {
        std::ranges::copy(token, entry.bytes);
        entry.size = static_cast<uint8_t>(token.size());
        return true;
    }
    const Place place{static_cast<uint32_t>(long_tokens_.size()),
                      static_cast<uint32_t>(token.size())};
    long_tokens_.append(to_chars(token));
    std::memcpy(entry.bytes, &place, sizeof place);
    entry.size = kLong;
    return true;
}

std::optional<Bytes> TokenBytes::find(TokenId id) const {
    if (id >= dense_.size() && !sparse_.contains(id)) return std::nullopt;
    const Entry& entry = id < dense_.size() ? dense_[id] : sparse_.at(id);
    if (entry.size == kUnknown) return std::nullopt;
    if (entry.size != kLong) return Bytes(entry.bytes, entry.size);
    const auto place = load<Place>(entry.bytes);
    return to_bytes(long_tokens_).subspan(place.offset, place.size);
}

size_t TokenBytes::decode(std::span<const TokenId> ids, Buffer<uint8_t>& out) const {
    const std::span<const Entry> dense = dense_;
    uint8_t* end = out.room(ids.size() * sizeof(Entry));
    for (size_t done = 0; done < ids.size(); ++done) {
        const TokenId id = ids[done];
        if (id < dense.size() && dense[id].size <= kMaxShort) [[likely]] {
            const size_t size = dense[id].size;
            std::memcpy(end, &dense[id], sizeof(Entry));
            end += size;
            continue;
        }
        out.set_end(end);
        const std::optional<Bytes> bytes = find(id);
        if (!bytes) return done;
        out.append(*bytes);
        end = out.room((ids.size() - done) * sizeof(Entry));
    }
    out.set_end(end);
    return ids.size();
}

}  // namespace tokmill
