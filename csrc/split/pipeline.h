// The stages that turn ordinary text into pieces, in order.
#pragma once

#include <memory>
#include <vector>

#include "normalize/normalizer.h"
#include "pretokenize/pieces.h"

namespace tokmill {

// What a cut must leave unchanged.
enum class Keeping : uint8_t { kIds, kSpansAndWords };

// A tokenizer's normalizers and pre-tokenizers, followed by any stages that cut at seams.
class Pipeline {
public:
    using Normalizers = std::vector<std::shared_ptr<const Normalizer>>;
    using PreTokenizers = std::vector<std::shared_ptr<const PreTokenizer>>;

    // Throws InputError if a stage is missing, or is where it cannot run.
    Pipeline(Normalizers normalizers, PreTokenizers pre_tokenizers);

    // Returns a copy with a last stage that cuts pieces at their seams. Those pieces are still one
    // word.
    Pipeline with_seams(std::shared_ptr<const PreTokenizer> seams) const;

    // `text` must be a part of the newest version.
    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const {
        for (const auto& normalizer : normalizers_) {
            if (text.empty()) break;
            text = normalizer->normalize(text, follows, versions);
        }
        return text;
    }

    void pre_tokenize(Pieces& pieces) const {
        for (const auto& pre_tokenizer : pre_tokenizers_) pre_tokenizer->split(pieces);
        if (pieces.versions.keeps_alignments()) pieces.keep_word_starts();
        for (const auto& seams : seams_) seams->split(pieces);
    }

    // Whether some stage always ends a piece here, and the cut disturbs none before that one.
    bool is_safe_cut(Neighbours neighbours, Keeping keeping = Keeping::kIds) const;

    // Whether any text can have a safe cut. If not, there is no need to look for one.
    bool may_have_cuts(Keeping keeping) const;

    // Whether a stage asks for alignments after another may have rewritten the text.
    bool needs_alignments() const { return needs_alignments_; }

    bool has_seams() const { return !seams_.empty(); }
    bool can_split_chars() const;
    size_t shrinkage() const { return shrinkage_; }
    size_t usable_threads(size_t wanted) const { return runs_on_any_thread_ ? wanted : 1; }

private:
    Normalizers normalizers_;
    PreTokenizers pre_tokenizers_, seams_;
    std::vector<const Stage*> stages_;
    size_t shrinkage_ = 1;
    bool runs_on_any_thread_ = true, needs_alignments_ = false;
    bool keeps_whole_ = true, shifts_alignments_ = false;
};

}  // namespace tokmill
