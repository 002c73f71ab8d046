// Splitting by any pattern. Each piece so far is split as a text of its own.
#pragma once

#include "pretokenize/pieces.h"
#include "regex/tables.h"

namespace tokmill {

class RegexSplit final : public PreTokenizer {
public:
    using ByteChars = std::array<uint32_t, 256>;

    struct Options {
        Behavior behavior = Behavior::kIsolated;
        bool invert = false;
        // If given, the pattern sees each byte as this character, as it does after ByteLevel.
        std::optional<ByteChars> byte_chars = {};
        bool use_tables = true;
        char32_t space_as = ' ';  // the character that the pattern sees for each space
    };

    // Throws PatternTooLarge.
    RegexSplit(const Regex& regex, const Options& options);

    void split(Pieces& pieces) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    bool can_split_chars() const override { return over_bytes_; }

    bool has_tables() const { return tables_.has_value(); }

    // Whether the two are proved to give the same pieces for every text.
    bool splits_like(const RegexSplit& other) const;

private:
    size_t read_codes(Bytes text, CharCode* codes, uint64_t* char_starts) const;
    void apply_labels(const Label* labels, const uint64_t* char_starts, Pieces& pieces) const;

    Matcher matcher_;
    std::optional<Tables> tables_;
    bool over_bytes_;
    char32_t space_as_;
    std::array<CharCode, 256> byte_codes_{};  // of a byte that is a character by itself
};

}  // namespace tokmill
