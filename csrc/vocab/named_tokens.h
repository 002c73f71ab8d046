// A vocabulary, and any merges, as Hugging Face's files have them: tokens go by their names.
#pragma once

#include <optional>

#include "vocab/merge_list.h"
#include "vocab/token_list.h"

namespace tokmill {

// How a name stands for a token's bytes.
struct NameFormat {
    bool is_byte_level = true;    // each character is a byte, by GPT-2's alphabet
    char32_t space_symbol = ' ';  // else it is the text itself, with this for a space
};

// A vocabulary's names, indexed by a hash table, with its merges.
class NamedTokens {
public:
    // Each entry of `merges` is two names joined, with the size of the first in place of an id. A
    // merge drops `prefix_size` bytes from the second. Of a name that comes twice, the last counts.
    // Throws InputError if a merge needs a name that is missing.
    NamedTokens(TokenList names, const TokenList& merges, size_t prefix_size = 0);

    const TokenList& names() const { return names_; }
    size_t size() const { return names_.size(); }
    bool has_repeats() const { return std::ranges::count(is_repeated_later_, true) > 0; }
    std::optional<TokenId> id_of(Bytes name) const;
    bool is_in_a_merge(Bytes name) const;

    // The vocabulary with each name converted to the bytes that it stands for.
    struct ByteVocabulary {
        TokenList tokens;
        MergeList merges;
        TokenList
            inert;  // the names that no text can reach: they stand for no bytes, or come again
    };
    ByteVocabulary to_byte_vocabulary(const NameFormat& name_format,
                                      const std::vector<std::string>& left_out) const;

private:
    static constexpr uint32_t kNone = ~uint32_t{0};

    struct Slot {
        uint32_t hash = 0, index = kNone;
    };

    size_t slot_of(Bytes name, uint64_t hash) const;
    uint32_t index_of(Bytes name) const;
    void read_merges(const TokenList& merges, size_t prefix_size);

    TokenList names_;
    std::vector<Slot> slots_;
    std::vector<Merge> merges_;  // of indices into `names_`
    std::vector<bool> is_in_a_merge_, is_repeated_later_;
};

}  // namespace tokmill
