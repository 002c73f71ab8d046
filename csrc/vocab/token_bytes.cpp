#include "vocab/token_bytes.h"

namespace tokmill {

TokenBytes::TokenBytes(const TokenList& tokens, const TokenList& added) {
    const size_t count = tokens.size() + added.size();
    dense_.resize(count + count / 8 + 256);
    for (size_t i = 0; i < tokens.size(); ++i) {
        if (add(tokens.bytes(i), tokens.id(i))) continue;
        throw InputError("the tokens " + quoted(at(tokens.id(i))) + " and " +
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
    const Location location{static_cast<uint32_t>(long_tokens_.size()),
                            static_cast<uint32_t>(token.size())};
    long_tokens_.append(to_chars(token));
    std::memcpy(entry.bytes, &location, sizeof location);
    entry.size = kLong;
    return true;
}

std::optional<Bytes> TokenBytes::find(TokenId id) const {
    if (id >= dense_.size() && !sparse_.contains(id)) return std::nullopt;
    const Entry& entry = id < dense_.size() ? dense_[id] : sparse_.at(id);
    if (entry.size == kUnknown) return std::nullopt;
    if (entry.size != kLong) return Bytes(entry.bytes, entry.size);
    const auto location = load<Location>(entry.bytes);
    return to_bytes(long_tokens_).subspan(location.offset, location.size);
}

size_t TokenBytes::decode(std::span<const TokenId> ids, Buffer<uint8_t>& out) const {
    const std::span<const Entry> dense = dense_;
    const TokenId *id = ids.data(), *const last = id + ids.size();
    while (true) {
        uint8_t* end = out.room(static_cast<size_t>(last - id) * sizeof(Entry));
        for (; id != last && *id < dense.size() && dense[*id].size <= kMaxShort; ++id) {
            const Entry& entry = dense[*id];
            const size_t size = entry.size;
            std::memcpy(end, &entry, sizeof entry);
            end += size;
        }
        out.set_end(end);
        const std::optional<Bytes> bytes = id == last ? std::nullopt : find(*id);
        if (!bytes) return static_cast<size_t>(id - ids.data());
        out.append(*bytes);
        ++id;
    }
}

}  // namespace tokmill
