// The tokens of one of Python's texts. Most callers want only the ids, so the text is encoded again
// when anything else is first asked for.
#pragma once

#include "base/lazy.h"
#include "bindings/engine.h"
#include "layout/tokens.h"
#include "vocab/named_tokens.h"

namespace tokmill {

// An engine, with the added tokens that it looks for and the names that tokenizers gives.
struct NamingEngine {
    py::object owners;  // keeps the pointers below valid
    PyEngine* engine;
    const AddedTokens* added;
    const AddedTokens* added_for_words;
    const TokenBytes* names;
    bool takes_any_text;  // false if a character may have no token

    // An added token, and Unigram's unknown one, is named by the text that it stands for.
    NameFormat name_format;
    std::unordered_map<TokenId, char32_t> space_symbols_of_added;  // by id; absent means ' '
};

// A text, or the words that it has been split into already.
struct Sequence {
    // Returns nothing for any other kind of object, and for a str that has no UTF-8.
    static std::optional<Sequence> of(py::handle object, bool is_split);

    size_t size() const { return is_split ? py::len(held) : 1; }
    Text operator[](size_t index) const {
        return text_of_str(is_split ? PyTuple_GET_ITEM(held.ptr(), index) : held.ptr());
    }

    py::object held;  // a str, or a tuple of them
    bool is_split;
};

// The tokens of a Python text. It holds the ids, and computes spans, words and names on first use.
class TextTokens final : public Tokens {
public:
    // `ids` may be only a prefix of the text's ids.
    TextTokens(std::shared_ptr<const NamingEngine> engine, Sequence sequence,
               std::span<const TokenId> ids)
        : engine_(std::move(engine)),
          sequence_(std::move(sequence)),
          ids_(ids.begin(), ids.end()) {}

    std::span<const TokenId> ids() const override { return ids_; }
    Range span(size_t index) const override;
    std::optional<uint32_t> word(size_t index) const override;
    std::string_view name(size_t index) const override;

    // Returns the same tokens, with all the text's ids.
    SharedTokens completed() const;

private:
    // What encoding the text again with spans gives.
    struct Details {
        std::vector<TokenId> ids;
        Buffer<TokenSpan> spans;
        std::unordered_map<size_t, std::string> names;  // of tokens named by their text
    };

    const Details& details() const;
    Details find_details() const;

    std::shared_ptr<const NamingEngine> engine_;
    Sequence sequence_;
    std::vector<TokenId> ids_;
    Lazy<Details> details_;
};

}  // namespace tokmill
