#include "regex/tables.h"

#include <map>
#include <set>
#include <unordered_map>

namespace tokmill {
namespace {

using Ahead = Matcher::Ahead;
using Entry = Automaton::Entry;

constexpr size_t kMaxEntries = size_t{1} << 21;

// The work limit, in visits to a node or an entry. It comes to about a tenth of a second.
constexpr size_t kMaxWork = size_t{1} << 26;

struct AheadHash {
    size_t operator()(const Ahead& ahead) const {
        return std::hash<std::vector<bool>>()(ahead.live) + ahead.context;
    }
};

// Numbers states as they are met.
template <class State, class Numbers>
struct States {
    Entry number_of(const State& state) {
        const auto [entry, is_new] = numbers.try_emplace(state, static_cast<Entry>(all.size()));
        if (is_new) all.push_back(state);
        return entry->second;
    }

    Numbers numbers;
    std::vector<State> all;
};

// Builds a matcher's Tables by visiting every state that each pass can reach.
class Builder {
public:
    explicit Builder(const Matcher& matcher) : matcher_(matcher) {
        tables.classes = matcher.alphabet().size();
    }

    bool build_backward() {
        tables.backward = Automaton(2 * tables.classes);
        aheads_.number_of(matcher_.at_end());
        outcomes_.resize(matcher_.context_count());
        for (size_t state = 0; state < aheads_.all.size(); ++state) {
            tables.backward.add_state();
            resolve_before(state);
            for (size_t kind = 0; kind < tables.classes; ++kind) {
                const auto code = static_cast<CharCode>(2 * kind);
                const auto ending = static_cast<CharCode>(code | kEndsPiece);
                tables.backward.set(state, code, step_back(code));
                // Nothing past a piece's end counts, so every state does as the first.
                tables.backward.set(
                    state, ending,
                    state == 0 ? step_back(ending) : tables.backward.next(0, ending));
            }
            if (!fits(tables.backward, aheads_.all.size())) return false;
        }
        return true;
    }

    bool build_forward() {
        // Every step is tried at every state of the first pass, so that each is resolved only once.
        const size_t inputs = aheads_.all.size();
        if (inputs * matcher_.context_count() * matcher_.size() > kMaxEntries * 4) return false;
        std::vector<std::vector<Matcher::Outcomes>> resolved;
        for (size_t input = 0; input < inputs; ++input) {
            resolve_before(input);
            resolved.push_back(outcomes_);
        }

        States<Matcher::Walk, std::map<Matcher::Walk, Entry>> walks;
        walks.number_of({});
        tables.forward = Automaton(inputs);
        for (size_t state = 0; state < walks.all.size(); ++state) {
            tables.forward.add_state();
            for (size_t input = 0; input < inputs; ++input) {
                Matcher::Walk walk = walks.all[state];
                const Label label =
                    matcher_.step_forward(walk, aheads_.all[input], resolved[input][walk.context]);
                tables.forward.set(state, input, walks.number_of(walk) | label);
            }
            if (!fits(tables.forward, walks.all.size())) return false;
        }
        return true;
    }

    // A cut is harmless if the first pass finds the same at the left character as at the end of a
    // text, and the second does the same at the right character as at the start of one.
    void find_cuts() {
        std::vector<std::set<Entry>> states_at(tables.classes);
        for (size_t state = 0; state < tables.backward.states(); ++state) {
            for (size_t code = 0; code < 2 * tables.classes; ++code) {
                states_at[code / 2].insert(tables.backward.next(state, code));
            }
        }
        tables.cuts.assign(tables.classes * tables.classes, Cut::kUnsafe);
        for (size_t left = 0; left < tables.classes && work_ < 2 * kMaxWork; ++left) {
            const Entry at_left = tables.backward.next(0, 2 * left);
            std::set<Entry> walks;
            for (size_t state = 0; state < tables.forward.states(); ++state) {
                walks.insert(tables.forward.next(state, at_left) & Automaton::kStateBits);
            }
            for (size_t right = 0; right < tables.classes; ++right) {
                const auto hides_right = [&](Entry at_right) {
                    return tables.backward.next(at_right, 2 * left) == at_left;
                };
                if (!std::ranges::all_of(states_at[right], hides_right)) continue;
                tables.cuts[left * tables.classes + right] = judge_walks(walks, states_at[right]);
            }
        }
    }

    Tables tables;

private:
    void resolve_before(size_t state) {
        for (size_t context = 0; context < outcomes_.size(); ++context) {
            matcher_.resolve(static_cast<Matcher::Context>(context), aheads_.all[state],
                             outcomes_[context]);
            work_ += matcher_.size();
        }
    }

    Entry step_back(CharCode code) {
        constexpr size_t kCostOfLookup = 64;
        work_ += matcher_.size() + kCostOfLookup;
        return aheads_.number_of(
            matcher_.step_back(code, outcomes_[matcher_.context_of(code / 2)]));
    }

    Cut judge_walks(const std::set<Entry>& walks, const std::set<Entry>& at_right) {
        work_ += walks.size() * at_right.size();
        Cut cut = Cut::kBoundary;
        for (const Entry ahead : at_right) {
            const Entry afresh = tables.forward.next(0, ahead);
            for (const Entry walk : walks) {
                const Entry going_on = tables.forward.next(walk, ahead);
                if ((going_on | kStartsPiece) != afresh) return Cut::kUnsafe;
                // Where pieces end does not matter within what is dropped.
                if ((going_on & (kStartsPiece | kDropped)) == 0) cut = Cut::kHarmless;
            }
        }
        return cut;
    }

    bool fits(const Automaton& automaton, size_t states) const {
        return states <= Automaton::kStateBits && automaton.entry_count() <= kMaxEntries &&
               work_ <= kMaxWork;
    }

    const Matcher& matcher_;
    States<Ahead, std::unordered_map<Ahead, Entry, AheadHash>> aheads_;
    std::vector<Matcher::Outcomes> outcomes_;  // by context
    size_t work_ = 0;
};

}  // namespace

std::optional<Tables> Tables::build(const Matcher& matcher) {
    Builder builder(matcher);
    if (!builder.build_backward() || !builder.build_forward()) return std::nullopt;
    builder.find_cuts();
    return std::move(builder.tables);
}

}  // namespace tokmill
