// A tokenizer, ready to use from any number of threads.
#pragma once

#include "base/pool.h"
#include "encode/encoder.h"

namespace tokmill {

class Engine {
public:
    Engine(const TokenList& tokens, const TokenList& added, const MergeRules& rules,
           const Pipeline& pipeline)
        : model_(tokens, added, rules), pipeline_(pipeline) {
        // The seam filter reasons about pieces that are made of whole characters.
        if (!pipeline.can_split_chars()) pipeline_ = pipeline.followed_by(model_.seams());
    }

    const BpeModel& model() const { return model_; }

    // It ends by cutting pieces at their seams.
    const Pipeline& pipeline() const { return pipeline_; }

    // The sole use of an encoder, which goes back to the engine afterwards with its cache warm.
    class Lease {
    public:
        explicit Lease(const Engine& engine) : idle_(engine.idle_), encoder_(idle_.take()) {
            if (!encoder_) encoder_ = std::make_unique<Encoder>(engine.model_, engine.pipeline_);
        }
        Lease(const Lease&) = delete;
        Lease& operator=(const Lease&) = delete;
        ~Lease() {
            encoder_->reset();
            idle_.put(std::move(encoder_));
        }

        Encoder* operator->() const { return encoder_.get(); }

    private:
        Pool<Encoder>& idle_;
        std::unique_ptr<Encoder> encoder_;
    };

private:
    BpeModel model_;
    Pipeline pipeline_;
    mutable Pool<Encoder> idle_;
};

}  // namespace tokmill
