// From a token's id to its bytes.
#pragma once

#include <optional>
#include <unordered_map>

#include "base/buffer.h"
#include "base/hash.h"
#include "vocab/token_list.h"

namespace tokmill {

class Spellings {
public:
    // Where ids clash, an ordinary token wins over a special one, and else the first special.
    // Throws InputError if two ordinary tokens share an id.
    Spellings(const TokenList& tokens, const TokenList& specials);

    std::optional<Bytes> find(TokenId id) const {
        const Entry entry = entry_of(id);
        if (entry.size == kUnknown) return std::nullopt;
        return to_bytes(bytes_).subspan(entry.offset, entry.size);
    }

    // Appends the tokens' bytes, and returns how many tokens came before the first unknown one.
    size_t decode(std::span<const TokenId> ids, Buffer<uint8_t>& out) const;

private:
    static constexpr uint32_t kUnknown = ~0U;
    static constexpr size_t kCopySize = 16;

    struct Entry {
        uint32_t offset = 0, size = kUnknown;
    };

    struct IdHash {
        size_t operator()(TokenId id) const { return scramble(id ^ kProcessSeed[0]); }
    };

    Entry entry_of(TokenId id) const {
        if (id < dense_.size()) return dense_[id];
        const auto found = sparse_.find(id);
        return found == sparse_.end() ? Entry{} : found->second;
    }

    bool add(Bytes token, TokenId id);

    std::string bytes_;  // padded, so that kCopySize bytes can be read from any token
    std::vector<Entry> dense_;
    std::unordered_map<TokenId, Entry, IdHash> sparse_;  // ids far beyond the number of tokens
};

}  // namespace tokmill
