// The tokens that no merges make. A model that takes whole pieces looks for each new piece here.
#pragma once

#include <bitset>
#include <string>
#include <unordered_map>

#include "base/hash.h"
#include "base/types.h"

namespace tokmill {

// A map from the bytes of each token that no merge makes to its id.
class UnreachableTokens {
public:
    void add(Bytes token, TokenId id) {
        ids_[std::string(to_chars(token))] = id;
        filter_.set(bit_of(token));
    }

    // Returns kNoToken for any other bytes. The filter rules out nearly all of those.
    TokenId find(Bytes token) const {
        if (ids_.empty() || !filter_[bit_of(token)]) return kNoToken;
        const auto found = ids_.find(std::string(to_chars(token)));
        return found != ids_.end() ? found->second : kNoToken;
    }

    const std::unordered_map<std::string, TokenId>& ids() const { return ids_; }

private:
    static constexpr unsigned kFilterBits = 16;

    // Hashes only the size and four of the bytes, so that there is no loop.
    static size_t bit_of(Bytes token) {
        const size_t size = token.size();
        if (size < 2) return size;
        const uint64_t first = load<uint16_t>(&token[size / 2 - 1]),
                       last = load<uint16_t>(&token[size - 2]);
        return (uint64_t{size} << 32 | first << 16 | last) * kGoldenRatio >> (64 - kFilterBits);
    }

    std::bitset<size_t{1} << kFilterBits> filter_;
    std::unordered_map<std::string, TokenId> ids_;
};

}  // namespace tokmill
