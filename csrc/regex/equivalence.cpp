// Runs the two side by side over all texts at once: first every pair of states that their first
// passes can be in together, and then every pair that their second passes can reach along those.
#include "regex/equivalence.h"

#include <map>
#include <set>
#include <unordered_set>

namespace tokmill {
namespace {

constexpr size_t kMaxWork = size_t{1} << 21;

// Ours, and theirs.
using Pair = std::pair<uint16_t, uint16_t>;

std::set<Pair> shared_classes(const Alphabet& ours, const Alphabet& theirs) {
    std::set<Pair> classes;
    for (const Alphabet* alphabet : {&ours, &theirs}) {
        for (const uint32_t code : alphabet->run_starts()) {
            classes.emplace(ours.class_of(code), theirs.class_of(code));
        }
    }
    return classes;
}

// A pair of states of the first passes, and the pairs that the next character can have.
struct Place {
    Pair states;
    std::set<uint32_t> followers;
};

// Place 0 is the end of the text. Returns none if there are too many.
std::vector<Place> find_places(const std::set<Pair>& classes, const Tables& ours,
                               const Tables& theirs) {
    std::vector<Place> places(1);
    std::map<Pair, uint32_t> numbers;
    for (uint32_t follower = 0; follower < places.size(); ++follower) {
        const auto [our_state, their_state] = places[follower].states;
        const size_t ends_piece = follower == 0 ? kEndsPiece : 0;
        for (const auto& [our_class, their_class] : classes) {
            const Pair states{
                ours.backward.next(our_state, our_class * size_t{2} + ends_piece),
                theirs.backward.next(their_state, their_class * size_t{2} + ends_piece)};
            const auto [entry, is_new] = numbers.emplace(states, places.size());
            if (is_new) places.push_back({states, {}});
            places[entry->second].followers.insert(follower);
        }
        if (places.size() * classes.size() > kMaxWork / 16) return {};
    }
    return places;
}

}  // namespace

bool split_alike(const Alphabet& our_alphabet, const Tables& ours, const Alphabet& their_alphabet,
                 const Tables& theirs) {
    const std::vector<Place> places =
        find_places(shared_classes(our_alphabet, their_alphabet), ours, theirs);
    if (places.empty()) return false;

    struct Visit {
        Pair walks;
        uint32_t place;
    };
    std::vector<Visit> waiting;
    for (uint32_t place = 1; place < places.size(); ++place) waiting.push_back({{0, 0}, place});
    std::unordered_set<uint64_t> seen;
    for (size_t work = 0; !waiting.empty(); ++work) {
        const auto [walks, place] = waiting.back();
        waiting.pop_back();
        const Automaton::Entry our_entry =
            ours.forward.next(walks.first, places[place].states.first);
        const Automaton::Entry their_entry =
            theirs.forward.next(walks.second, places[place].states.second);
        const bool labels_differ = (our_entry ^ their_entry) > Automaton::kStateBits;
        if (labels_differ || work + waiting.size() > kMaxWork) return false;
        const uint64_t key = uint64_t{place} << 32 | uint64_t{our_entry} << 16 | their_entry;
        if (!seen.insert(key).second) continue;
        for (const uint32_t follower : places[place].followers) {
            if (follower != 0) waiting.push_back({{our_entry, their_entry}, follower});
        }
    }
    return true;
}

}  // namespace tokmill
