// Encodes pieces with the tokens that training starts from: the bytes, or a whole vocabulary.
#pragma once

#include "encode/encoder.h"

namespace tokmill {

class BaseEncoder {
public:
    // Stands for what takes part in no merge, such as a byte of the fallback.
    static constexpr TokenId kNoOrdinaryToken = kMaxTokens;

    // Every id must be below `id_count`, which is at most kMaxTokens.
    BaseEncoder(const TokenList& tokens, const MergeRules& rules, size_t id_count, size_t threads);

    // Each id's bytes, at its own index. They are empty where it is no ordinary token.
    const TokenList& tokens() const { return by_id_; }

    // If the tokens are just the bytes, each one's id. Otherwise null.
    const TokenId* byte_ids() const { return byte_ids_.empty() ? nullptr : byte_ids_.data(); }

    // The tokens that no merges make.
    std::vector<std::string> unreachable_tokens() const { return model_.unreachable_tokens(); }

    // The result lasts until that thread's next call.
    std::span<const TokenId> encode(size_t thread, Bytes piece, Interrupt& interrupt);

private:
    TokenList by_id_;
    std::vector<TokenId> byte_ids_;
    std::vector<bool> is_ordinary_;
    BpeModel model_;
    Pipeline seams_;
    AddedTokens none_added_;
    std::vector<std::unique_ptr<Encoder>> encoders_;  // by thread
};

}  // namespace tokmill
