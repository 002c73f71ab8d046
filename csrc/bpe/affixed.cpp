#include "bpe/affixed.h"

#include <functional>

#include "unicode/utf8.h"

namespace tokmill {
namespace {

uint64_t pair_of(TokenId left, TokenId right) { return uint64_t{left} << 32 | right; }

}  // namespace

// Merges one word at a time, with a linked list of tokens and a heap of candidate merges.
class AffixedBpe::Merger final : public Worker {
public:
    explicit Merger(const AffixedBpe& model) : model_(model) {}

    void encode(Bytes word, Buffer<TokenId>& ids, Call& call) override {
        merge(word, call);
        for (uint32_t at = 0; at != kNone; at = nodes_[at].next) ids.push_back(nodes_[at].id);
    }

    std::vector<Range> locate(Bytes word, Call& call) override {
        merge(word, call);
        std::vector<Range> ranges;
        for (uint32_t at = 0; at != kNone; at = nodes_[at].next) {
            const uint32_t next = nodes_[at].next;
            ranges.push_back({nodes_[at].begin, next == kNone ? word.size() : nodes_[next].begin});
        }
        return ranges;
    }

    void trim() override {
        nodes_.clear_and_trim();
        candidates_ = std::vector<uint64_t>();
    }

private:
    static constexpr uint32_t kNone = ~uint32_t{0};

    // One token of the word, as a node of the linked list.
    struct Node {
        TokenId id;  // kNoToken once it has joined the one before
        uint32_t begin, previous, next;
    };

    void add_node(TokenId id, size_t begin) {
        const auto index = static_cast<uint32_t>(nodes_.size());
        if (index > 0) nodes_[index - 1].next = index;
        nodes_.push_back({id, static_cast<uint32_t>(begin), index > 0 ? index - 1 : kNone, kNone});
    }

    void lay_out(Bytes word) {
        bool was_unknown = false;
        for (size_t at = 0, size = 1; at < word.size(); at += size) {
            if (model_.over_chars_) size = decode_utf8(word, at).size;
            name_ = at > 0 ? model_.prefix_ : "";
            name_ += to_chars(word.subspan(at, size));
            if (at + size == word.size()) name_ += model_.suffix_;

            const TokenId id = model_.find(to_bytes(name_));
            const bool is_unknown = id == kNoToken;
            if (is_unknown && model_.fallback_.unknown == kNoToken)
                throw_missing(word.subspan(at, size));
            if (!(is_unknown && was_unknown && model_.fallback_.fuses_unknown))
                add_node(is_unknown ? model_.fallback_.unknown : id, at);
            was_unknown = is_unknown;
        }
    }

    const Result* merge_at(uint32_t left) const {
        if (left == kNone || nodes_[left].next == kNone) return nullptr;
        return model_.merge_of(nodes_[left].id, nodes_[nodes_[left].next].id);
    }

    void add_candidate(uint32_t left) {
        const Result* const result = merge_at(left);
        if (result == nullptr) return;
        candidates_.push_back(pair_of(result->rank, left));
        std::ranges::push_heap(candidates_, std::greater{});
    }

    // Merges the word into `nodes_`. The lowest rank goes first, and the leftmost among equals.
    void merge(Bytes word, Call& call) {
        nodes_.clear();
        candidates_.clear();
        const TokenId whole = model_.whole_pieces_ ? model_.find(word) : kNoToken;
        if (whole != kNoToken) return add_node(whole, 0);

        lay_out(word);
        for (uint32_t left = 0; left < nodes_.size(); ++left) add_candidate(left);
        for (size_t round = 1; !candidates_.empty(); ++round) {
            if (round % 4096 == 0) call.interrupt->check();
            std::ranges::pop_heap(candidates_, std::greater{});
            const uint64_t candidate = candidates_.back();
            candidates_.pop_back();
            const auto left = static_cast<uint32_t>(candidate);
            const Result* const result = merge_at(left);
            if (result == nullptr || result->rank != candidate >> 32) continue;  // it is stale

            Node& right = nodes_[nodes_[left].next];
            nodes_[left].id = result->merged;
            nodes_[left].next = right.next;
            right.id = kNoToken;
            if (right.next != kNone) nodes_[right.next].previous = left;
            add_candidate(nodes_[left].previous);
            add_candidate(left);
        }
    }

    const AffixedBpe& model_;
    Buffer<Node> nodes_;
    std::vector<uint64_t> candidates_;  // a heap: each is rank << 32 | left node's index
    std::string name_;
};

AffixedBpe::AffixedBpe(const TokenList& tokens, const TokenList& others, const MergeRules& rules,
                       std::string prefix, std::string suffix)
    : Model(tokens, others),
      prefix_(std::move(prefix)),
      suffix_(std::move(suffix)),
      whole_pieces_(rules.whole_pieces),
      over_chars_(rules.over_chars),
      fallback_(rules.fallback),
      text_can_form_suffix_(
          !suffix_.empty() &&
          (whole_pieces_ || decode_utf8(to_bytes(suffix_), 0).size == suffix_.size())) {
    if (!rules.list || !fallback_.byte_ids.empty())
        throw InputError(
            "BPE with a word prefix or suffix needs a list of merges, and no byte fallback");
    ids_.reserve(tokens.size());
    for (size_t i = 0; i < tokens.size(); ++i)
        ids_[to_chars(token_bytes().at(tokens.id(i)))] = tokens.id(i);

    merges_.reserve(rules.list->merges.size());
    for (uint32_t rank = 0; const Merge& merge : rules.list->merges) {
        const std::string_view left = to_chars(token_bytes().at(merge.left));
        const std::string_view right = to_chars(token_bytes().at(merge.right));
        const std::string_view merged = to_chars(token_bytes().at(merge.merged));
        const std::string_view added = right.substr(std::min(prefix_.size(), right.size()));
        if (left.empty() || added.empty() || std::string(left).append(added) != merged) {
            throw InputError("merge " + std::to_string(rank + 1) +
                             " does not join two tokens into a third");
        }
        text_can_form_suffix_ |=
            merged.ends_with(suffix_) && added.size() <= suffix_.size() && !suffix_.empty();
        merges_[pair_of(merge.left, merge.right)] = {rank++, merge.merged};
    }
}

const AffixedBpe::Result* AffixedBpe::merge_of(TokenId left, TokenId right) const {
    const auto found = merges_.find(pair_of(left, right));
    return found == merges_.end() ? nullptr : &found->second;
}

TokenId AffixedBpe::find(Bytes token) const {
    const auto found = ids_.find(to_chars(token));
    return found == ids_.end() ? kNoToken : found->second;
}

std::unique_ptr<Model::Worker> AffixedBpe::make_worker() const {
    return std::make_unique<Merger>(*this);
}

size_t AffixedBpe::width_of(TokenId id, bool starts_piece) const {
    std::string_view name = to_chars(token_bytes().at(id));
    if (id == fallback_.unknown || (text_can_form_suffix_ && name.ends_with(suffix_))) return 0;
    if (name.ends_with(suffix_)) name.remove_suffix(suffix_.size());
    return name.size() - std::min(name.size(), starts_piece ? 0 : prefix_.size());
}

}  // namespace tokmill
