// SentencePiece's compiled rules, as tokenizers applies them. It goes by grapheme: if one has under
// six bytes and a rule fits its start, the shortest such rule replaces all of it. Otherwise each
// character is replaced alone.
#pragma once

#include "normalize/char_map.h"
#include "normalize/char_table.h"
#include "normalize/normalizer.h"

namespace tokmill {

class Precompiled final : public Normalizer {
public:
    // Throws InputError if the rules are damaged.
    explicit Precompiled(Bytes char_map);

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return map_.growth(); }
    size_t shrinkage() const override { return 3; }
    bool shifts_alignments() const override { return true; }

    // Normalizes grapheme by grapheme. Tests compare normalize() with this.
    Bytes normalize_without_table(Bytes text, TextVersions& versions) const;

private:
    std::optional<std::string> replacement_of(char32_t code) const;

    CharMap map_;
    CharTable table_;  // of the characters that become one character, and join no neighbour
    bool has_rule_for_a_prefix_ = false;  // one that joins the character after it
};

}  // namespace tokmill
