// Tokens and their ids, with all the bytes in one block.
#pragma once

#include <string>
#include <vector>

#include "base/errors.h"
#include "base/types.h"

namespace tokmill {

inline constexpr size_t kMaxTokens = 2'000'000;
inline constexpr size_t kMaxTokenSize = size_t{16} << 20;
inline constexpr size_t kMaxVocabularyBytes = size_t{1} << 30;

class TokenList {
public:
    size_t size() const { return entries_.size(); }
    size_t total_size() const { return bytes_.size(); }
    TokenId id(size_t index) const { return entries_[index].id; }
    Bytes bytes(size_t index) const {
        return to_bytes(bytes_).subspan(entries_[index].offset, entries_[index].size);
    }

    void reserve(size_t tokens, size_t bytes) {
        entries_.reserve(tokens);
        bytes_.reserve(bytes);
    }

    void add(Bytes token, TokenId id) {
        if (entries_.size() == kMaxTokens) throw InputError("over the limit of 2,000,000 tokens");
        if (token.size() > kMaxTokenSize) throw InputError("a token is over the limit of 16 MiB");
        if (bytes_.size() + token.size() > kMaxVocabularyBytes) {
            throw InputError("the tokens together are over the limit of 1 GiB");
        }
        if (id == kNoToken) {
            throw IdOutOfRange("the token " + quoted(token) +
                               " has the id 4294967295; ids must be lower");
        }
        entries_.push_back(
            {static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(token.size()), id});
        bytes_.append(to_chars(token));
    }

private:
    struct Entry {
        uint32_t offset, size;
        TokenId id;
    };

    std::string bytes_;
    std::vector<Entry> entries_;
};

}  // namespace tokmill
