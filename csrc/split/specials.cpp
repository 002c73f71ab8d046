#include "split/specials.h"

#include <algorithm>

#include "base/errors.h"
#include "simd/kernel.h"
#include "unicode/utf8.h"

namespace tokmill {

SpecialSet::SpecialSet(std::vector<Special> specials) : specials_(std::move(specials)) {
    for (size_t index = 0; index < specials_.size(); ++index) {
        const std::string& text = specials_[index].text;
        if (text.empty() || text.size() > kMaxSpecialSize) {
            throw InputError("a special token must be 1 to " + std::to_string(kMaxSpecialSize) +
                             " bytes long, not " + std::to_string(text.size()));
        }
        longest_ = std::max(longest_, text.size());
        share_first_two_bytes_ &=
            text.size() >= 2 && text.compare(0, 2, specials_[0].text, 0, 2) == 0;
        uint32_t node = 0;
        for (const uint8_t byte : to_bytes(text)) {
            uint32_t next = child_of(node, byte);
            if (next == 0) {
                next = static_cast<uint32_t>(nodes_.size());
                nodes_.push_back({.sibling = nodes_[node].child, .byte = byte});
                (node == 0 ? roots_[byte] : nodes_[node].child) = next;
            }
            node = next;
        }
        nodes_[node].special = static_cast<int32_t>(index);
    }
}

uint32_t SpecialSet::child_of(uint32_t node, uint8_t byte) const {
    if (node == 0) return roots_[byte];
    node = nodes_[node].child;
    while (node != 0 && nodes_[node].byte != byte) node = nodes_[node].sibling;
    return node;
}

const Special* SpecialSet::longest_at(Bytes text, size_t at) const {
    int32_t found = -1;
    for (uint32_t node = 0; at < text.size(); ++at) {
        node = child_of(node, text[at]);
        if (node == 0) break;
        if (nodes_[node].special >= 0) found = nodes_[node].special;
    }
    return found < 0 ? nullptr : &specials_[static_cast<size_t>(found)];
}

size_t SpecialSet::next_candidate(Bytes text, size_t from) const {
    if (share_first_two_bytes_) {
        const Bytes prefix = to_bytes(specials_[0].text);
        return from +
               kernel().find_pair(text.data() + from, text.size() - from, prefix[0], prefix[1]);
    }
    while (from < text.size() && roots_[text[from]] == 0) ++from;
    return from;
}

std::optional<SpecialSet::Match> SpecialSet::find(Bytes text) const {
    if (empty()) return std::nullopt;
    for (size_t at = next_candidate(text, 0); at < text.size(); at = next_candidate(text, at + 1)) {
        const Special* special = longest_at(text, at);
        if (special == nullptr) continue;
        size_t end = at + special->text.size();
        while (special->strip_left && at > 0) {
            const Char previous = decode_utf8_before(text, at);
            if (class_of(previous.code) != kWhitespace) break;
            at -= previous.size;
        }
        while (special->strip_right && end < text.size()) {
            const Char next = decode_utf8(text, end);
            if (class_of(next.code) != kWhitespace) break;
            end += next.size;
        }
        return Match{at, end, special->id};
    }
    return std::nullopt;
}

bool SpecialSet::straddles(Bytes text, size_t at) const {
    for (size_t begin = at - std::min(at, longest_); begin < at; ++begin) {
        const Special* special = longest_at(text, begin);
        if (special != nullptr && begin + special->text.size() + special->strip_right > at) {
            return true;
        }
    }
    return false;
}

}  // namespace tokmill
