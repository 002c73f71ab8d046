// An encoding, ready to use from any number of threads.
#pragma once

#include "base/pool.h"
#include "encode/encoder.h"

namespace tokmill {

class Engine {
public:
    Engine(TokenList tokens, const TokenList& specials, const MergeRules& rules, Pattern pattern)
        : vocabulary_(std::move(tokens), specials, rules), pattern_(std::move(pattern)) {}

    const Vocabulary& vocabulary() const { return vocabulary_; }
    const Pattern& pattern() const { return pattern_; }

    // The sole use of an encoder, which goes back to the engine afterwards with its cache warm.
    class Lease {
    public:
        explicit Lease(const Engine& engine) : idle_(engine.idle_), encoder_(idle_.take()) {
            if (!encoder_)
                encoder_ = std::make_unique<Encoder>(engine.vocabulary_, engine.pattern_);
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
    Vocabulary vocabulary_;
    Pattern pattern_;
    mutable Pool<Encoder> idle_;
};

}  // namespace tokmill
