#include "normalize/char_map.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace tokmill {
namespace {

constexpr uint32_t kIsValue = 1U << 31, kEndsRule = 1U << 8, kLongOffset = 1U << 9;
constexpr size_t kMaxRuleSize = 1024;  // so that a trie with a cycle cannot take quadratic time

[[noreturn]] void throw_damaged() {
    throw InputError("the normalization rules are damaged; fetch or make the file again");
}

}  // namespace

CharMap::CharMap(Bytes data) {
    if (data.empty()) return;
    if (data.size() < 2 * sizeof(uint32_t)) throw_damaged();
    const size_t trie_size = load<uint32_t>(data.data());
    data = data.subspan(sizeof(uint32_t));
    if (trie_size < sizeof(uint32_t) || trie_size >= data.size()) throw_damaged();
    units_.resize(trie_size / sizeof(uint32_t));
    std::memcpy(units_.data(), data.data(), units_.size() * sizeof(uint32_t));
    replacements_ = to_chars(data.subspan(trie_size));
    root_ = node_at(0, units_[0]);
    scan_rules();
}

CharMap::Node CharMap::node_at(uint32_t index, uint32_t unit) {
    const uint32_t offset = unit >> 10 << ((unit & kLongOffset) != 0 ? 8 : 0);
    return {index ^ offset, (unit & kEndsRule) != 0};
}

std::optional<CharMap::Node> CharMap::child(Node node, uint8_t byte) const {
    const uint32_t index = node.base ^ byte;
    if (byte == 0 || index >= units_.size()) return std::nullopt;
    if ((units_[index] & (kIsValue | 0xFF)) != byte) return std::nullopt;
    return node_at(index, units_[index]);
}

Bytes CharMap::replacement_of(Node node) const {
    const size_t start = units_[node.base] & ~kIsValue;
    if (start >= replacements_.size()) throw_damaged();
    const std::string_view rest = std::string_view(replacements_).substr(start, kMaxRuleSize);
    return to_bytes(rest.substr(0, rest.find('\0')));
}

// Finds `later_bytes_` and `growth_`. It goes breadth first, since rules share nodes, and the
// shortest of them grows a text most.
void CharMap::scan_rules() {
    // A unit's place and its byte give its parent's base. So one pass links all the siblings,
    // where trying each byte at each node would be most of the time to load.
    constexpr uint32_t kNone = ~uint32_t{0};
    std::vector<uint32_t> first_child(units_.size() + 256, kNone), next_sibling(units_.size());
    for (uint32_t index = 0; index < units_.size(); ++index) {
        const uint32_t byte = units_[index] & (kIsValue | 0xFF);
        if (byte != 0 && byte < 256)
            next_sibling[index] = std::exchange(first_child[index ^ byte], index);
    }

    if (root_.base >= units_.size()) throw_damaged();
    std::vector<bool> seen(units_.size());
    std::vector<Node> level{root_};
    for (size_t depth = 1; !level.empty(); ++depth) {
        for (const Node parent : std::exchange(level, {})) {
            for (uint32_t index = first_child[parent.base]; index != kNone;
                 index = next_sibling[index]) {
                const Node node = node_at(index, units_[index]);
                if (node.base >= units_.size()) throw_damaged();
                if (depth > 1) later_bytes_.set(index ^ parent.base);
                if (node.ends_rule) {
                    growth_ = std::max(growth_, (replacement_of(node).size() + depth - 1) / depth);
                }
                if (!seen[node.base]) level.push_back(node);
                seen[node.base] = true;
            }
        }
    }
}

std::optional<CharMap::Rule> CharMap::longest(Bytes text) const {
    std::optional<Rule> found;
    std::optional<Node> node = root_;
    for (size_t at = 0; at < std::min(text.size(), kMaxRuleSize); ++at) {
        node = child(*node, text[at]);
        if (!node) break;
        if (node->ends_rule) found = {at + 1, replacement_of(*node)};
    }
    return found;
}

std::optional<Bytes> CharMap::shortest(Bytes text) const {
    std::optional<Node> node = root_;
    for (const uint8_t byte : text) {
        node = child(*node, byte);
        if (!node) break;
        if (node->ends_rule) return replacement_of(*node);
    }
    return std::nullopt;
}

bool CharMap::has_rule_starting_with(Bytes prefix) const {
    std::optional<Node> node = root_;
    for (const uint8_t byte : prefix) {
        node = child(*node, byte);
        if (!node) return false;
    }
    return true;
}

}  // namespace tokmill
