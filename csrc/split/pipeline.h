// The stages that turn ordinary text into pieces, in order.
#pragma once

#include <memory>
#include <vector>

#include "normalize/normalizer.h"
#include "pretokenize/pieces.h"

namespace tokmill {

class Pipeline {
public:
    using Normalizers = std::vector<std::shared_ptr<const Normalizer>>;
    using PreTokenizers = std::vector<std::shared_ptr<const PreTokenizer>>;

    // Throws InputError if a stage is missing, or is where it cannot run.
    Pipeline(Normalizers normalizers, PreTokenizers pre_tokenizers);

    Pipeline followed_by(std::shared_ptr<const PreTokenizer> last) const;

    // `text` must be a stretch of the newest version.
    Bytes normalize(Bytes text, Follows follows, TextVersions& versions) const {
        for (const auto& normalizer : normalizers_) {
            if (text.empty()) break;
            Editor editor(versions, text);
            normalizer->normalize(text, follows, editor);
            text = editor.finish();
        }
        return text;
    }

    void pre_tokenize(Pieces& pieces) const {
        for (const auto& pre_tokenizer : pre_tokenizers_) pre_tokenizer->split(pieces);
    }

    // Whether some stage always ends a piece here, and the cut disturbs none before that one.
    bool is_safe_cut(Neighbours neighbours) const;

    bool can_split_chars() const;
    size_t shrinkage() const { return shrinkage_; }
    size_t usable_threads(size_t wanted) const { return runs_on_any_thread_ ? wanted : 1; }

private:
    Normalizers normalizers_;
    PreTokenizers pre_tokenizers_;
    std::vector<const Stage*> stages_;
    size_t shrinkage_ = 1;
    bool runs_on_any_thread_ = true;
};

}  // namespace tokmill
