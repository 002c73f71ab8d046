#include "model/wordpiece.h"

namespace tokmill {

// One thread's worker, which matches tokens greedily, longest first.
class WordPiece::Matcher final : public Worker {
public:
    explicit Matcher(const WordPiece& model) : model_(model), trie_(model.trie_) {}

    void encode(Bytes word, Buffer<TokenId>& ids, Call& call) override {
        const size_t first = ids.size();
        if (match_all(word, call, [&](TokenId id, Range) { ids.push_back(id); })) return;
        if (model_.options_.unknown == kNoToken)
            throw InputError("the vocabulary cannot encode " + quoted(word) +
                             ", and has no unknown token");
        ids.set_end(ids.data() + first);
        ids.push_back(model_.options_.unknown);
    }

    std::vector<Range> locate(Bytes word, Call& call) override {
        std::vector<Range> ranges;
        const bool is_known =
            match_all(word, call, [&](TokenId, Range range) { ranges.push_back(range); });
        return is_known ? ranges : std::vector<Range>{{0, word.size()}};
    }

private:
    size_t count_chars(Bytes text) const {
        size_t count = 0;
        for (size_t at = 0; at < text.size(); at += trie_.char_at(text, at).size) ++count;
        return count;
    }

    // Calls emit(id, range) for each token. Returns false as soon as the word proves unknown.
    template <class Emit>
    bool match_all(Bytes word, Call& call, Emit emit) const {
        const size_t most = model_.options_.max_chars;
        if (word.size() > most && count_chars(word) > most) return false;
        for (size_t begin = 0; begin < word.size();) {
            const std::optional<CharTrie::Cursor> start =
                begin == 0 ? CharTrie::Cursor() : model_.after_prefix_;
            if (!start) return false;
            const auto [number, end] = longest_from(*start, word, begin, call);
            if (end == begin) return false;
            emit(trie_.id_at(number), Range{begin, end});
            begin = end;
            if (begin > CharTrie::kMaxTokenSize) call.interrupt->check();
        }
        return true;
    }

    // Returns the token's node, and its end. That is `begin` if there is none.
    std::pair<uint32_t, size_t> longest_from(CharTrie::Cursor cursor, Bytes word, size_t begin,
                                             Call& call) const {
        uint32_t number = 0;
        size_t end = begin;
        for (size_t at = begin; at < word.size();) {
            const Char next = trie_.char_at(word, at);
            const CharTrie::Node* const node = trie_.step(cursor, next.code);
            if (node == nullptr) break;
            at += next.size;
            if (node->is_special != 0 && !call.allows(trie_.id_at(cursor.number))) continue;
            const bool ends_token = node->score != CharTrie::kNoScore;
            number = ends_token ? cursor.number : number;
            end = ends_token ? at : end;
        }
        return {number, end};
    }

    const WordPiece& model_;
    const CharTrie& trie_;
};

WordPiece::WordPiece(const TokenList& tokens, const TokenList& others, Options options)
    : Model(tokens, others),
      options_(std::move(options)),
      trie_(tokens, {}, options_.special_ids, options_.over_chars) {
    CharTrie::Cursor cursor;
    if (options_.prefix.empty() || trie_.walk(cursor, to_bytes(options_.prefix)) != nullptr)
        after_prefix_ = cursor;
}

std::unique_ptr<Model::Worker> WordPiece::make_worker() const {
    return std::make_unique<Matcher>(*this);
}

size_t WordPiece::width_of(TokenId id, bool starts_piece) const {
    if (id == options_.unknown) return 0;
    return token_bytes().at(id).size() - (starts_piece ? 0 : options_.prefix.size());
}

}  // namespace tokmill
