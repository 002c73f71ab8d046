#include "layout/tokens.h"

#include "encode/spans.h"

namespace tokmill {
namespace {

// Tokens that are stored as explicit columns.
class ListedTokens final : public Tokens {
public:
    explicit ListedTokens(TokenColumns columns) : columns_(std::move(columns)) {
        columns_.names.resize(columns_.ids.size());
        columns_.spans.resize(columns_.ids.size());
        columns_.words.resize(columns_.ids.size());
    }

    std::span<const TokenId> ids() const override { return columns_.ids; }
    Range span(size_t index) const override { return columns_.spans[index]; }
    std::optional<uint32_t> word(size_t index) const override { return columns_.words[index]; }
    std::string_view name(size_t index) const override { return columns_.names[index]; }

private:
    TokenColumns columns_;
};

// A view of other tokens that changes their spans. `change` takes the tokens and an index, and
// returns the new span.
template <class Change>
class WithOtherSpans final : public Tokens {
public:
    WithOtherSpans(SharedTokens tokens, Change change)
        : tokens_(std::move(tokens)), change_(std::move(change)) {}

    std::span<const TokenId> ids() const override { return tokens_->ids(); }
    Range span(size_t index) const override { return change_(*tokens_, index); }
    std::optional<uint32_t> word(size_t index) const override { return tokens_->word(index); }
    std::string_view name(size_t index) const override { return tokens_->name(index); }
    size_t depth() const override { return tokens_->depth() + 1; }

private:
    SharedTokens tokens_;
    Change change_;
};

SharedTokens copy_of(const Tokens& tokens) {
    TokenColumns columns{{tokens.ids().begin(), tokens.ids().end()}, {}};
    for (size_t i = 0; i < columns.ids.size(); ++i) {
        columns.names.emplace_back(tokens.name(i));
        columns.spans.push_back(tokens.span(i));
        columns.words.push_back(tokens.word(i));
    }
    return listed_tokens(std::move(columns));
}

template <class Change>
SharedTokens with_other_spans(SharedTokens tokens, Change change) {
    constexpr size_t kMaxDepth = 16;  // or a long enough chain of calls would overflow the stack
    if (tokens->depth() >= kMaxDepth) tokens = copy_of(*tokens);
    return std::make_shared<WithOtherSpans<Change>>(std::move(tokens), std::move(change));
}

}  // namespace

SharedTokens listed_tokens(TokenColumns columns) {
    return std::make_shared<ListedTokens>(std::move(columns));
}

SharedTokens trimmed(SharedTokens tokens, std::optional<size_t> first, bool spares_first_space) {
    return with_other_spans(std::move(tokens), [=](const Tokens& whole, size_t index) {
        return without_spaces(whole.span(index), spaces_of_name(to_bytes(whole.name(index))),
                              index == first, spares_first_space);
    });
}

SharedTokens shifted(SharedTokens tokens, size_t distance) {
    return with_other_spans(std::move(tokens), [=](const Tokens& unmoved, size_t index) {
        const Range span = unmoved.span(index);
        return Range{span.begin + distance, span.end + distance};
    });
}

}  // namespace tokmill
