// From a token's id to its bytes.
#pragma once

#include <optional>
#include <unordered_map>

#include "base/buffer.h"
#include "base/hash.h"
#include "vocab/token_list.h"

namespace tokmill {

class TokenBytes {
public:
    // Where ids clash, an ordinary token wins over an added one, and else the first added.
    // Throws InputError if two ordinary tokens share an id.
    TokenBytes(const TokenList& tokens, const TokenList& added);

    std::optional<Bytes> find(TokenId id) const;

    // For an id that is known to be a token's.
    Bytes at(TokenId id) const { return find(id).value_or(Bytes()); }

    // Appends the tokens' bytes, and returns how many tokens came before the first unknown one.
    size_t decode(std::span<const TokenId> ids, Buffer<uint8_t>& out) const;

private:
    static constexpr uint8_t kMaxShort = 15, kLong = 16, kUnknown = 17;

    // Decoding is bound by cache misses, so a short token's bytes lie in its entry.
    struct Entry {
        uint8_t bytes[kMaxShort] = {};  // if kLong: a Location
        uint8_t size = kUnknown;
    };

    // Where a long token's bytes are stored.
    struct Location {
        uint32_t offset, size;  // in `long_tokens_`
    };

    struct IdHash {
        size_t operator()(TokenId id) const { return scramble(id ^ kProcessSeed[0]); }
    };

    bool add(Bytes token, TokenId id);

    std::vector<Entry> dense_;
    std::unordered_map<TokenId, Entry, IdHash> sparse_;  // ids far beyond the number of tokens
    std::string long_tokens_;
};

}  // namespace tokmill
