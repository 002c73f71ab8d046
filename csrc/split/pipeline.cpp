#include "split/pipeline.h"

#include "base/errors.h"

namespace tokmill {

Pipeline::Pipeline(Normalizers normalizers, PreTokenizers pre_tokenizers)
    : normalizers_(std::move(normalizers)), pre_tokenizers_(std::move(pre_tokenizers)) {
    for (const auto& normalizer : normalizers_) stages_.push_back(normalizer.get());
    for (const auto& pre_tokenizer : pre_tokenizers_) stages_.push_back(pre_tokenizer.get());
    size_t growth = 1;
    for (const Stage* stage : stages_) {
        if (stage == nullptr) throw InputError("a stage is missing");
        runs_on_any_thread_ &= stage->runs_on_any_thread();
        growth *= stage->growth();
        if (growth > kMaxGrowth) {
            throw InputError(
                "the tokenizer's stages could grow a text over the limit of 256 times");
        }
    }
    for (const auto& normalizer : normalizers_) {
        shrinkage_ = std::min(shrinkage_ * normalizer->shrinkage(), kMaxGrowth);
        shifts_alignments_ |= normalizer->shifts_alignments();
    }
    for (const auto& pre_tokenizer : pre_tokenizers_) {
        if (pre_tokenizer->must_come_first() && !keeps_whole_) {
            throw InputError("a pre-tokenizer that must come first follows another");
        }
        keeps_whole_ &= pre_tokenizer->keeps_whole();
        needs_alignments_ |= pre_tokenizer->needs_alignments() && pre_tokenizer.get() != stages_[0];
    }
}

Pipeline Pipeline::with_seams(std::shared_ptr<const PreTokenizer> seams) const {
    Pipeline longer = *this;
    longer.seams_.push_back(std::move(seams));
    return longer;
}

bool Pipeline::may_have_cuts(Keeping keeping) const {
    if (keeping == Keeping::kSpansAndWords) return !keeps_whole_ && !shifts_alignments_;
    return !keeps_whole_ || !seams_.empty();
}

bool Pipeline::can_split_chars() const {
    return std::ranges::any_of(pre_tokenizers_, &PreTokenizer::can_split_chars);
}

bool Pipeline::is_safe_cut(Neighbours neighbours, Keeping keeping) const {
    if (neighbours.left == kInvalidChar || neighbours.right == kInvalidChar) return false;
    for (const Stage* stage : stages_) {
        const Cut cut = stage->judge_cut(neighbours);
        if (cut != Cut::kHarmless) return cut == Cut::kBoundary;
    }
    // Only the first stage of seams judges cuts.
    return keeping == Keeping::kIds && !seams_.empty() &&
           seams_[0]->judge_cut(neighbours) == Cut::kBoundary;
}

}  // namespace tokmill
