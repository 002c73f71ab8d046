// From a token's bytes to its id.
#pragma once

#include "base/pages.h"
#include "vocab/token_bytes.h"

namespace tokmill {

class TokenIndex {
public:
    // Holds the tokens that have these ids. None may be empty.
    TokenIndex(const TokenBytes& token_bytes, std::span<const TokenId> ids);

    // Returns kNoToken for any other bytes.
    TokenId find(Bytes token) const;

private:
    struct Slot {
        uint32_t hash;  // 0 in an empty slot
        TokenId id;
    };

    size_t home_of(uint32_t hash) const { return uint64_t{hash} * homes_ >> 32; }

    const TokenBytes* token_bytes_;
    size_t homes_;
    Pages slots_;
};

}  // namespace tokmill
