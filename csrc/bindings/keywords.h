// A cache of resolved special-token keywords. Python resolves them, which takes longer than
// encoding a line, and a program passes the same few values again and again.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "bindings/bindings.h"
#include "split/added_tokens.h"

namespace tokmill {

// The special-token keywords of one call, as the caller passed them.
struct Keywords {
    py::handle allowed, disallowed;
    bool adds_special_tokens;
};

// Resolved keywords: which added tokens to look for, and which ids to put around each text.
struct SpecialTokenPlan {
    const AddedTokens* added;
    std::vector<TokenId> before, after;  // the ids to put around each text
};

// Maps keywords to their plan. Entries are only ever added, without a lock, so any thread or forked
// child can use the cache.
class KeywordCache {
public:
    // `interpret` is Tokenizer.interpret.
    explicit KeywordCache(py::object interpret) : interpret_(std::move(interpret)) {}
    KeywordCache(const KeywordCache&) = delete;
    KeywordCache& operator=(const KeywordCache&) = delete;
    ~KeywordCache() {
        for (const std::atomic<const Entry*>& entry : entries_) delete entry.load();
    }

    // Returns use(plan). `texts` is one text, or a tuple of them.
    template <class Use>
    py::object with_plan(const Keywords& keywords, py::handle texts, Use use) {
        if (const Entry* const kept = find(keywords)) [[likely]]
            return use(kept->plan);
        std::unique_ptr<const Entry> entry = make_entry(keywords, texts);
        py::object result = use(entry->plan);
        insert(std::move(entry));
        return result;
    }

private:
    // One set of keyword values and its plan.
    struct Entry {
        py::object allowed, disallowed;  // copies, if the caller could change them
        bool adds_special_tokens;
        bool is_reusable;
        py::object owner_of_added;
        SpecialTokenPlan plan;
    };

    const Entry* find(const Keywords& keywords) const;
    std::unique_ptr<const Entry> make_entry(const Keywords& keywords, py::handle texts) const;
    void insert(std::unique_ptr<const Entry> entry);

    py::object interpret_;
    std::array<std::atomic<const Entry*>, 16> entries_{};
};

}  // namespace tokmill
