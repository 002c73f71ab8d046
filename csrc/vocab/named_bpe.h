// A vocabulary and its merges as Hugging Face's files have them: tokens go by their names.
#pragma once

#include <optional>

#include "vocab/merge_list.h"
#include "vocab/token_list.h"

namespace tokmill {

// How a name stands for a token's bytes.
struct Spelling {
    bool is_byte_level = true;  // each character is a byte, by GPT-2's alphabet
    char32_t space_mark = ' ';  // else it is the text itself, with this for a space
};

class NamedBpe {
public:
    // Each entry of `merges` is two names joined, with the size of the first in place of an id.
    // Throws InputError if a name comes twice, or a merge needs one that is missing.
    NamedBpe(TokenList names, const TokenList& merges);

    size_t size() const { return names_.size(); }
    std::optional<TokenId> id_of(Bytes name) const;
    bool is_in_a_merge(Bytes name) const;

    struct Spelled {
        TokenList tokens;
        MergeList merges;
        TokenList inert;  // the names that stand for no bytes, which no text can reach
    };
    Spelled spell(const Spelling& spelling, const std::vector<std::string>& left_out) const;

private:
    static constexpr uint32_t kNone = ~uint32_t{0};

    struct Slot {
        uint32_t hash = 0, index = kNone;
    };

    size_t slot_of(Bytes name, uint64_t hash) const;
    uint32_t index_of(Bytes name) const;
    void read_merges(const TokenList& merges);

    TokenList names_;
    std::vector<Slot> slots_;
    std::vector<Merge> merges_;  // of indices into `names_`
    std::vector<bool> is_in_a_merge_;
};

}  // namespace tokmill
