// A tokenizer, ready to use from any number of threads.
#pragma once

#include "base/pool.h"
#include "encode/encoder.h"

namespace tokmill {

class Engine {
public:
    Engine(std::unique_ptr<const Model> model, const Pipeline& pipeline,
           DecodeRules decode_rules = {})
        : model_(std::move(model)),
          pipeline_(pipeline),
          decoder_(model_->token_bytes(), std::move(decode_rules)) {
        // Seams hold only for pieces that are made of whole characters.
        if (pipeline.can_split_chars()) return;
        for (const auto& stage : model_->seams()) pipeline_ = pipeline_.with_seams(stage);
    }

    // Builds an engine for plain BPE, which may merge in two steps.
    Engine(const TokenList& tokens, const TokenList& others, const MergeRules& rules,
           const Pipeline& pipeline, DecodeRules decode_rules = {})
        : Engine(std::make_unique<BpeModel>(tokens, others, rules), pipeline,
                 std::move(decode_rules)) {
        two_steps_ = TwoSteps::of(bpe(), tokens);
    }

    const Decoder& decoder() const { return decoder_; }
    const Model& model() const { return *model_; }

    // Throws InputError for any other model.
    const BpeModel& bpe() const {
        const auto* const found = dynamic_cast<const BpeModel*>(model_.get());
        if (found == nullptr) throw InputError("this needs a plain BPE model");
        return *found;
    }

    bool merges_in_two_steps() const { return two_steps_ != nullptr; }

    // The pipeline ends by cutting pieces at their seams.
    const Pipeline& pipeline() const { return pipeline_; }

    // Exclusive use of an encoder, which goes back to the engine afterwards with its cache warm.
    struct Lease : Pool<Encoder>::Lease {
        explicit Lease(const Engine& engine)
            : Pool<Encoder>::Lease(engine.idle_, *engine.model_, engine.pipeline_,
                                   engine.two_steps_.get()) {}
    };

private:
    std::unique_ptr<const Model> model_;
    std::unique_ptr<const TwoSteps> two_steps_;
    Pipeline pipeline_;
    Decoder decoder_;
    mutable Pool<Encoder> idle_;
};

}  // namespace tokmill
