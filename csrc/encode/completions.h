// The ids that the end of a text could become, were the text to go on.
#pragma once

#include "encode/engine.h"

namespace tokmill {

// Lists the token sequences that could cover the unfinished end of a text.
class Completer {
public:
    // With `whole_pieces`, a piece that is a token always becomes that token.
    Completer(const TokenList& tokens, bool whole_pieces);

    // A sorted list of distinct id sequences. Each has just enough ids to cover `tail`.
    class Completions {
    public:
        size_t size() const { return ranges_.size(); }
        std::span<const TokenId> operator[](size_t index) const { return ids_of(ranges_[index]); }

    private:
        friend class Completer;

        std::span<const TokenId> ids_of(Range range) const {
            return ids_.view().subspan(range.begin, range.end - range.begin);
        }
        void add(std::span<const TokenId> ids);
        void sort();

        Buffer<TokenId> ids_;
        std::vector<Range> ranges_;
    };

    // `engine` must have the same tokens.
    Completions complete(Bytes tail, const Engine& engine, const AddedTokens& added,
                         Interrupt& interrupt) const;

private:
    std::span<const uint32_t> starting_with(Bytes prefix) const;

    TokenList tokens_;
    std::vector<uint32_t> by_bytes_;  // indices of `tokens_`
    size_t longest_ = 0;
    bool whole_pieces_;
};

}  // namespace tokmill
