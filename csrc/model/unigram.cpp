#include "model/unigram.h"

#include <cmath>

namespace tokmill {
namespace {

constexpr double kLargestScore = 1e30;  // so that no sum overflows
constexpr float kLargestSum = 100000;   // past this, sentencepiece starts its sums again
constexpr uint32_t kUnknownNode = 0;
constexpr size_t kCharsPerInterruptCheck = 1 << 12;

}  // namespace

template <class Sum>
class Unigram::Viterbi final : public Worker {
public:
    explicit Viterbi(const Unigram& model) : options_(model.options_), trie_(model.trie_) {}

    void encode(Bytes piece, Buffer<TokenId>& ids, Call& call) override {
        find_best_paths(piece, call);
        const size_t first = ids.size();
        go_back(piece, call, [&](TokenId id, size_t, size_t) { ids.push_back(id); });
        std::reverse(ids.data() + first, ids.data() + ids.size());
    }

    std::vector<Range> locate(Bytes piece, Call& call) override {
        find_best_paths(piece, call);
        std::vector<Range> ranges;
        go_back(piece, call, [&](TokenId, size_t begin, size_t end) {
            ranges.push_back({steps_[begin].offset, steps_[end].offset});
        });
        std::ranges::reverse(ranges);
        return ranges;
    }

    void trim() override { steps_.clear_and_trim(); }

private:
    // The place before a character, and the best path that ends there.
    struct Step {
        Sum sum;
        uint64_t last_token;  // its node's number, and above that where it starts
        char32_t code;
        uint32_t offset;
    };

    static constexpr size_t kAhead = 8;  // how far on nodes are loaded
    static constexpr Sum kNoPath = -std::numeric_limits<Sum>::infinity();

    static uint32_t node_of(const Step& step) { return static_cast<uint32_t>(step.last_token); }
    static size_t start_of(const Step& step) { return step.last_token >> 32; }

    // Only a greater sum replaces a path, so a tie goes to the longest last token.
    static void offer(Step& end, Sum sum, size_t start, uint32_t node) {
        const uint64_t is_better = sum > end.sum ? ~uint64_t{0} : 0;
        end.last_token ^= (end.last_token ^ (uint64_t{start} << 32 | node)) & is_better;
        end.sum = std::max(end.sum, sum);
    }

    void lay_out(Bytes piece) {
        steps_.clear();
        Step* step = steps_.room(piece.size() + 1 + 2 * kAhead);
        for (size_t at = 0; at < piece.size(); ++step) {
            const Char next = trie_.char_at(piece, at);
            *step = {kNoPath, 0, next.code, static_cast<uint32_t>(at)};
            at += next.size;
        }
        steps_.set_end(step);
        std::fill_n(step, 2 * kAhead, Step{kNoPath, 0, 0, static_cast<uint32_t>(piece.size())});
        steps_[0].sum = 0;
    }

    void prefetch_from(const Step* step) const {
        uint64_t hash = CharTrie::Place().hash;
        for (size_t length = 0; length < 3; ++length) {
            hash = CharTrie::extended(hash, step[length].code);
            trie_.prefetch_node(hash);
        }
    }

    void find_best_paths(Bytes piece, Call& call) {
        lay_out(piece);
        Step* const steps = steps_.data();
        const size_t count = steps_.size();
        for (size_t start = 0; start < std::min(count, kAhead); ++start)
            prefetch_from(steps + start);
        for (size_t start = 0; start < count; ++start) {
            if (start + kAhead < count) prefetch_from(steps + start + kAhead);
            if (start % kCharsPerInterruptCheck == kCharsPerInterruptCheck - 1)
                call.interrupt->check();
            if (std::is_same_v<Sum, float> && std::abs(steps[start].sum) > kLargestSum)
                start_again_at(start);
            offer_tokens_from(steps, start, count, call);
        }
    }

    void offer_tokens_from(Step* steps, size_t start, size_t count, Call& call) const {
        const Sum so_far = steps[start].sum;
        bool is_known = false;
        CharTrie::Place place;
        for (size_t end = start + 1;; ++end) {
            const CharTrie::Node* const node = trie_.step(place, steps[end - 1].code);
            if (node == nullptr) break;
            if (node->is_special == 0 || call.allows(trie_.id_at(place.number))) [[likely]] {
                // A node that ends no token has a score that never wins.
                offer(steps[end], static_cast<Sum>(node->score) + so_far, start, place.number);
                is_known |= end == start + 1 && node->score != CharTrie::kNoScore;
            }
            if (end == count || (node->children & CharTrie::child_bit(steps[end].code)) == 0) break;
        }
        if (is_known) return;
        offer(steps[start + 1], static_cast<Sum>(options_.unknown_score) + so_far, start,
              kUnknownNode);
    }

    void start_again_at(size_t start) {
        const Sum so_far = steps_[start].sum;
        const size_t last = std::min(start + CharTrie::kMaxTokenSize, steps_.size());
        for (size_t at = start; at <= last; ++at) steps_[at].sum -= so_far;
    }

    bool is_unknown(const Step& end) const {
        return node_of(end) == kUnknownNode ||
               trie_.id_at(node_of(end)) == options_.fallback.unknown;
    }

    // Calls emit(id, begin, end) for each token of the best path, last first. Those are steps.
    template <class Emit>
    void go_back(Bytes piece, Call& call, Emit emit) const {
        for (size_t end = steps_.size(), begin = 0; end > 0; end = begin) {
            begin = start_of(steps_[end]);
            if (!is_unknown(steps_[end])) [[likely]] {
                emit(trie_.id_at(node_of(steps_[end])), begin, end);
                continue;
            }
            while (begin > 0 && is_unknown(steps_[begin])) begin = start_of(steps_[begin]);
            const Bytes run = piece.first(steps_[end].offset).subspan(steps_[begin].offset);
            fall_back(run, call, [&](TokenId id) { emit(id, begin, end); });
        }
    }

    // Emits the ids for a run of unknown characters, last first.
    template <class Emit>
    void fall_back(Bytes run, Call& call, Emit emit) const {
        // tokenizers looks the whole run up once more.
        CharTrie::Place place;
        const CharTrie::Node* const node =
            options_.single_precision ? nullptr : trie_.walk(place, run);
        if (node != nullptr && node->score != CharTrie::kNoScore &&
            (node->is_special == 0 || call.allows(trie_.id_at(place.number)))) {
            return emit(trie_.id_at(place.number));
        }
        const Fallback& fallback = options_.fallback;
        if (fallback.can_spell(run)) {
            for (size_t at = run.size(); at > 0; --at) emit(fallback.byte_id(run[at - 1]));
            return;
        }
        if (fallback.unknown == kNoToken) throw_missing(run);
        emit(fallback.unknown);
    }

    const Options& options_;
    const CharTrie& trie_;
    Buffer<Step> steps_;  // the one past the end is in use too
};

Unigram::Unigram(const TokenList& tokens, const TokenList& others, Options options)
    : Model(tokens, others),
      options_(std::move(options)),
      trie_(tokens, options_.scores, options_.special_ids, options_.over_chars) {
    options_.fallback.check();
    const auto is_ordinary = [](double score) { return std::abs(score) <= kLargestScore; };
    if (options_.scores.empty() || !std::ranges::all_of(options_.scores, is_ordinary) ||
        !is_ordinary(options_.unknown_score)) {
        throw InputError("each token needs a score from -1e30 to 1e30");
    }
    options_.scores = std::vector<double>();  // the trie has them
}

std::unique_ptr<Model::Worker> Unigram::make_worker() const {
    if (options_.single_precision) return std::make_unique<Viterbi<float>>(*this);
    return std::make_unique<Viterbi<double>>(*this);
}

size_t Unigram::width_of(TokenId id, bool) const {
    const Fallback& fallback = options_.fallback;
    const bool falls_back = id == fallback.unknown || std::ranges::count(fallback.byte_ids, id) > 0;
    return falls_back ? 0 : token_bytes().at(id).size();
}

}  // namespace tokmill
