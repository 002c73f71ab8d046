// Unigram's search: of all the ways to segment a text, the one whose scores have the highest sum.
// Rounding decides near ties, so the sums are made in just the order that the references use.
#pragma once

#include <cmath>

#include "model/unigram.h"

namespace tokmill {

// The Viterbi search, with one thread's scratch space. `Sum` is double for tokenizers, and float
// for sentencepiece.
template <class Sum>
class Viterbi {
public:
    Viterbi(const CharTrie& trie, const Unigram::Options& options)
        : trie_(trie), options_(options) {}

    // Finds the best paths, given the sum of all that came before. Returns the sum after the text.
    Sum search(Bytes text, Sum so_far, Call& call) {
        lay_out(text);
        steps_[0].sum = so_far;
        has_met_special_ = false;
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
        return steps[count].sum;
    }

    // The methods below are about the text that was searched last.

    // The least by which the best path beat another, anywhere along it.
    Sum margin() const {
        Sum least = -kNoPath;
        for (size_t end = steps_.size(); end > 0; end = start_of(steps_[end]))
            least = std::min(least, steps_[end].sum - steps_[end].second_best);
        return least;
    }

    bool has_met_special() const { return has_met_special_; }

    void append_ids(Bytes text, Buffer<TokenId>& ids, Call& call) {
        TokenId* const first = ids.room(text.size());
        TokenId* last = first;
        go_back(text, call, [&](TokenId id, size_t, size_t) { *last++ = id; });
        std::reverse(first, last);
        ids.set_end(last);
    }

    std::vector<Range> ranges(Bytes text, Call& call) {
        std::vector<Range> ranges;
        go_back(text, call, [&](TokenId, size_t begin, size_t end) {
            ranges.push_back({steps_[begin].offset, steps_[end].offset});
        });
        std::ranges::reverse(ranges);
        return ranges;
    }

    void trim() { steps_.clear_and_trim(); }

private:
    // The place before a character, and the best path that ends there.
    struct Step {
        Sum sum, second_best;
        uint64_t last_token;  // its start << 32 | its node's number
        char32_t code;
        uint32_t offset;
    };

    static constexpr size_t kAhead = 8;  // how many characters ahead nodes are prefetched
    static constexpr size_t kCharsPerInterruptCheck = 1 << 12;
    static constexpr uint32_t kUnknownNode = 0;
    static constexpr Sum kNoPath = -std::numeric_limits<Sum>::infinity();
    static constexpr Sum kLargestSum = 100000;  // past this, sentencepiece starts again from 0

    static uint32_t node_of(const Step& step) { return static_cast<uint32_t>(step.last_token); }
    static size_t start_of(const Step& step) { return step.last_token >> 32; }

    // Only a greater sum replaces a path, so a tie goes to the longest last token.
    static void offer(Step& end, Sum sum, size_t start, uint32_t node) {
        const Sum best = end.sum, second_best = end.second_best;
        const uint64_t is_better = 0 - static_cast<uint64_t>(sum > best);
        end.last_token ^= (end.last_token ^ (uint64_t{start} << 32 | node)) & is_better;
        const Sum loser = sum < best ? sum : best;
        end.second_best = loser > second_best ? loser : second_best;
        end.sum = sum > best ? sum : best;
    }

    void lay_out(Bytes text) {
        constexpr size_t kPadding = 4;  // for prefetch_from()
        steps_.clear();
        Step* step = steps_.room(text.size() + kPadding);
        for (size_t at = 0; at < text.size(); ++step) {
            const Char next = trie_.char_at(text, at);
            *step = {kNoPath, kNoPath, 0, next.code, static_cast<uint32_t>(at)};
            at += next.size;
        }
        steps_.set_end(step);
        std::fill_n(step, kPadding,
                    Step{kNoPath, kNoPath, 0, 0, static_cast<uint32_t>(text.size())});
    }

    void prefetch_from(const Step* step) const {
        uint64_t hash = CharTrie::extended(CharTrie::Cursor().hash, step->code);
        for (size_t length = 1; length < 4; ++length) {
            hash = CharTrie::extended(hash, step[length].code);
            trie_.prefetch_node(hash);
        }
    }

    bool is_allowed(const CharTrie::Node& node, CharTrie::Cursor cursor, Call& call) {
        if (node.is_special == 0) [[likely]]
            return true;
        has_met_special_ = true;
        return call.allows(trie_.id_at(cursor.number));
    }

    void offer_tokens_from(Step* steps, size_t start, size_t count, Call& call) {
        const Sum so_far = steps[start].sum;
        bool is_known = false;
        CharTrie::Cursor cursor;
        for (size_t end = start + 1;; ++end) {
            const CharTrie::Node* const node = trie_.step(cursor, steps[end - 1].code);
            if (node == nullptr) break;
            if (is_allowed(*node, cursor, call)) {
                // A node that ends no token has a score that never wins.
                offer(steps[end], static_cast<Sum>(node->score) + so_far, start, cursor.number);
                is_known |= (end == start + 1) & (node->score > CharTrie::kNoScore);
            }
            if ((end == count) | ((node->children & CharTrie::child_bit(steps[end].code)) == 0))
                break;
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

    // Calls emit(id, begin, end) for each token of the best path, last first. `begin` and `end` are
    // indices of steps.
    template <class Emit>
    void go_back(Bytes text, Call& call, Emit emit) {
        for (size_t end = steps_.size(), begin = 0; end > 0; end = begin) {
            begin = start_of(steps_[end]);
            if (!is_unknown(steps_[end])) [[likely]] {
                emit(trie_.id_at(node_of(steps_[end])), begin, end);
                continue;
            }
            while (begin > 0 && is_unknown(steps_[begin])) begin = start_of(steps_[begin]);
            const Bytes run = text.first(steps_[end].offset).subspan(steps_[begin].offset);
            fall_back(run, call, [&](TokenId id) { emit(id, begin, end); });
        }
    }

    // Emits the ids for a run of unknown characters, last first.
    template <class Emit>
    void fall_back(Bytes run, Call& call, Emit emit) {
        // tokenizers looks the whole run up once more.
        CharTrie::Cursor cursor;
        const CharTrie::Node* const node =
            std::is_same_v<Sum, float> ? nullptr : trie_.walk(cursor, run);
        if (node != nullptr && node->score != CharTrie::kNoScore && is_allowed(*node, cursor, call))
            return emit(trie_.id_at(cursor.number));
        const Fallback& fallback = options_.fallback;
        if (fallback.has_byte_ids_for(run)) {
            for (size_t at = run.size(); at > 0; --at) emit(fallback.byte_id(run[at - 1]));
            return;
        }
        if (fallback.unknown == kNoToken) throw_missing(run);
        emit(fallback.unknown);
    }

    const CharTrie& trie_;
    const Unigram::Options& options_;
    Buffer<Step> steps_;  // the one past the end is in use too
    bool has_met_special_ = false;
};

}  // namespace tokmill
