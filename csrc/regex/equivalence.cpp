// Runs the two side by side over all texts at once: first every pair of states that their first
// passes can be in together, and then every pair that their second passes can reach along those.
#include "regex/equivalence.h"

#include <map>
#include <set>
#include <unordered_set>

namespace tokmill {
namespace {

constexpr size_t kMaxWork = size_t{1} << 21;

// A state or a class of each of the two patterns.
using Pair = std::pair<uint16_t, uint16_t>;

std::set<Pair> shared_classes(const Alphabet& a, const Alphabet& b) {
    std::set<Pair> classes;
    for (const Alphabet* alphabet : {&a, &b}) {
        for (const uint32_t code : alphabet->run_starts()) {
            classes.emplace(a.class_of(code), b.class_of(code));
        }
    }
    return classes;
}

// A node of the product automaton: a pair of states of the first passes, and the nodes that the
// next character can have.
struct ProductNode {
    Pair states;
    std::set<uint32_t> followers;
};

// Node 0 is the end of the text. Returns none if there are too many.
std::vector<ProductNode> build_product(const std::set<Pair>& classes, const Tables& a,
                                       const Tables& b) {
    std::vector<ProductNode> nodes(1);
    std::map<Pair, uint32_t> numbers;
    for (uint32_t follower = 0; follower < nodes.size(); ++follower) {
        const auto [state_a, state_b] = nodes[follower].states;
        const size_t ends_piece = follower == 0 ? kEndsPiece : 0;
        for (const auto& [class_a, class_b] : classes) {
            const Pair states{a.backward.next(state_a, class_a * size_t{2} + ends_piece),
                              b.backward.next(state_b, class_b * size_t{2} + ends_piece)};
            const auto [entry, is_new] = numbers.emplace(states, nodes.size());
            if (is_new) nodes.push_back({states, {}});
            nodes[entry->second].followers.insert(follower);
        }
        if (nodes.size() * classes.size() > kMaxWork / 16) return {};
    }
    return nodes;
}

}  // namespace

bool split_alike(const Alphabet& alphabet_a, const Tables& a, const Alphabet& alphabet_b,
                 const Tables& b) {
    const std::vector<ProductNode> nodes =
        build_product(shared_classes(alphabet_a, alphabet_b), a, b);
    if (nodes.empty()) return false;

    struct Visit {
        Pair walks;
        uint32_t node;
    };
    std::vector<Visit> waiting;
    for (uint32_t node = 1; node < nodes.size(); ++node) waiting.push_back({{0, 0}, node});
    std::unordered_set<uint64_t> seen;
    for (size_t work = 0; !waiting.empty(); ++work) {
        const auto [walks, node] = waiting.back();
        waiting.pop_back();
        const Automaton::Entry entry_a = a.forward.next(walks.first, nodes[node].states.first);
        const Automaton::Entry entry_b = b.forward.next(walks.second, nodes[node].states.second);
        const bool labels_differ = (entry_a ^ entry_b) > Automaton::kStateBits;
        if (labels_differ || work + waiting.size() > kMaxWork) return false;
        const uint64_t key = uint64_t{node} << 32 | uint64_t{entry_a} << 16 | entry_b;
        if (!seen.insert(key).second) continue;
        for (const uint32_t follower : nodes[node].followers) {
            if (follower != 0) waiting.push_back({{entry_a, entry_b}, follower});
        }
    }
    return true;
}

}  // namespace tokmill
