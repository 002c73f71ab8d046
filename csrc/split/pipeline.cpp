#include "split/pipeline.h"

#include "base/errors.h"

namespace tokmill {
namespace {

// Or a small tokenizer file could make a small text fill the memory.
constexpr size_t kMaxGrowth = 256;

}  // namespace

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
    for (const auto& normalizer : normalizers_)
        shrinkage_ = std::min(shrinkage_ * normalizer->shrinkage(), kMaxGrowth);

    bool is_whole = true;
    for (const auto& pre_tokenizer : pre_tokenizers_) {
        if (pre_tokenizer->must_come_first() && !is_whole) {
            throw InputError("a pre-tokenizer that must come first follows another");
        }
        is_whole &= pre_tokenizer->keeps_whole();
    }
}

Pipeline Pipeline::followed_by(std::shared_ptr<const PreTokenizer> last) const {
    PreTokenizers longer = pre_tokenizers_;
    longer.push_back(std::move(last));
    return {normalizers_, std::move(longer)};
}

bool Pipeline::can_split_chars() const {
    return std::ranges::any_of(pre_tokenizers_, &PreTokenizer::can_split_chars);
}

bool Pipeline::is_safe_cut(Neighbours neighbours) const {
    if (neighbours.left == kInvalidChar || neighbours.right == kInvalidChar) return false;
    for (const Stage* stage : stages_) {
        const Cut cut = stage->judge_cut(neighbours);
        if (cut != Cut::kHarmless) return cut == Cut::kBoundary;
    }
    return false;
}

}  // namespace tokmill
