#include "vocab/spellings.h"

namespace tokmill {

Spellings::Spellings(const TokenList& tokens, const TokenList& specials) {
    const size_t count = tokens.size() + specials.size();
    dense_.resize(count + count / 8 + 256);
    for (size_t i = 0; i < tokens.size(); ++i) {
        if (!add(tokens.bytes(i), tokens.id(i))) {
            throw InputError("two tokens have the rank " + std::to_string(tokens.id(i)) +
                             "; each needs a rank of its own");
        }
    }
    for (size_t i = 0; i < specials.size(); ++i) add(specials.bytes(i), specials.id(i));
    bytes_.append(kCopySize, '\0');
}

bool Spellings::add(Bytes token, TokenId id) {
    Entry& entry = id < dense_.size() ? dense_[id] : sparse_[id];
    if (entry.size != kUnknown) return false;
    entry = {static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(token.size())};
    bytes_.append(to_chars(token));
    return true;
}

size_t Spellings::decode(std::span<const TokenId> ids, Buffer<uint8_t>& out) const {
    const char* bytes = bytes_.data();
    uint8_t* end = out.room(ids.size() * kCopySize);
    size_t done = 0;
    for (; done < ids.size(); ++done) {
        const Entry entry = entry_of(ids[done]);
        if (entry.size <= kCopySize) [[likely]] {
            std::memcpy(end, bytes + entry.offset, kCopySize);
        } else if (entry.size == kUnknown) {
            break;
        } else {
            out.set_end(end);
            end = out.room(entry.size + (ids.size() - done) * kCopySize);
            std::memcpy(end, bytes + entry.offset, entry.size);
        }
        end += entry.size;
    }
    out.set_end(end);
    return done;
}

}  // namespace tokmill
