// What a call's keywords about special tokens mean. Python works that out, which takes longer than
// encoding a line. A program passes the same few values again and again, so the answers are kept.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "bindings/bindings.h"
#include "split/added_tokens.h"

namespace tokmill {

struct Keywords {
    py::handle allowed, disallowed;
    bool adds_special_tokens;
};

struct Meaning {
    const AddedTokens* added;
    std::vector<TokenId> before, after;  // each text's own ids
};

// Answers are only ever added, with no lock. So any thread, or a forked child, can use it.
class KeywordCache {
public:
    // `interpret` is Tokenizer.interpret.
    explicit KeywordCache(py::object interpret) : interpret_(std::move(interpret)) {}
    KeywordCache(const KeywordCache&) = delete;
    KeywordCache& operator=(const KeywordCache&) = delete;
    ~KeywordCache() {
        for (const std::atomic<const Answer*>& answer : answers_) delete answer.load();
    }

    // Returns use(meaning). `texts` is one text, or a tuple of them.
    template <class Use>
    py::object with_meaning(const Keywords& keywords, py::handle texts, Use use) {
        if (const Answer* const kept = find(keywords)) [[likely]]
            return use(kept->meaning);
        std::unique_ptr<const Answer> answer = ask(keywords, texts);
        py::object result = use(answer->meaning);
        keep(std::move(answer));
        return result;
    }

private:
    struct Answer {
        py::object allowed, disallowed;  // copies, if the caller could change them
        bool adds_special_tokens;
        bool is_reusable;
        py::object owner_of_added;
        Meaning meaning;
    };

    const Answer* find(const Keywords& keywords) const;
    std::unique_ptr<const Answer> ask(const Keywords& keywords, py::handle texts) const;
    void keep(std::unique_ptr<const Answer> answer);

    py::object interpret_;
    std::array<std::atomic<const Answer*>, 16> answers_{};
};

}  // namespace tokmill
