// What SentencePiece does to a text before merging, except that spaces stay spaces.
#pragma once

#include <array>

#include "normalize/char_map.h"
#include "normalize/normalizer.h"

namespace tokmill {

class SentencePieceRules final : public Normalizer {
public:
    struct Options {
        std::vector<std::string> kept;  // user-defined symbols, which no rule touches
        bool dummy_prefix = false;
        bool squeezes_spaces = false;  // none at the start, and never two together
    };

    SentencePieceRules(Bytes char_map, const Options& options);

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return map_.growth() + 1; }
    size_t shrinkage() const override { return 4; }

private:
    CharMap::Rule rule_for(Bytes text) const;

    CharMap map_;
    std::array<std::vector<std::string>, 256> kept_;  // by first byte, longest first
    std::bitset<256> later_bytes_;                    // of the rules and the kept symbols
    bool dummy_prefix_, squeezes_spaces_;
};

// Drops the spaces and space symbols (U+2581) that end a segment. It goes with `squeezes_spaces`.
class TrimEnd final : public Normalizer {
public:
    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
};

}  // namespace tokmill
