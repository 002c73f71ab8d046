// Replaces each occurrence of a string or a pattern, from left to right.
#pragma once

#include <memory>
#include <string>

#include "normalize/normalizer.h"
#include "pretokenize/regex_split.h"
#include "regex/char_set.h"

namespace tokmill {

class Replace final : public Normalizer {
public:
    // Throws InputError if `old_text` is empty.
    Replace(std::string old_text, std::string new_text);

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override;
    size_t shrinkage() const override { return old_.size(); }

private:
    std::string old_, new_;
};

// Replaces each match of a regex. Replace does the same for a plain string.
class ReplaceMatches final : public Normalizer {
public:
    // `finder` drops the matches, none of which is empty. `matched` has every character that a
    // match can contain.
    ReplaceMatches(std::shared_ptr<const RegexSplit> finder, CharSet matched, std::string new_text);

    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const override;
    Cut judge_cut(Neighbours& neighbours) const override;
    size_t growth() const override { return std::max<size_t>(1, new_.size()); }

private:
    std::shared_ptr<const RegexSplit> finder_;
    CharSet matched_;
    std::string new_;
};

}  // namespace tokmill
