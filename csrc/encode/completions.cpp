#include "encode/completions.h"

#include <numeric>

namespace tokmill {
namespace {

// Returns the shortest prefix of `ids` that has `size` bytes or more.
std::span<const TokenId> covering(std::span<const TokenId> ids, size_t size, const Model& model) {
    size_t count = 0;
    for (size_t covered = 0; count < ids.size() && covered < size; ++count)
        covered += model.token_bytes().at(ids[count]).size();
    return ids.first(count);
}

}  // namespace

void Completer::Completions::add(std::span<const TokenId> ids) {
    if (size() > 0 && std::ranges::equal(ids, ids_of(ranges_.back()))) return;
    ranges_.push_back({ids_.size(), ids_.size() + ids.size()});
    ids_.append(ids);
}

void Completer::Completions::sort() {
    std::ranges::sort(ranges_, [&](Range a, Range b) {
        return std::ranges::lexicographical_compare(ids_of(a), ids_of(b));
    });
    const auto repeats = std::ranges::unique(
        ranges_, [&](Range a, Range b) { return std::ranges::equal(ids_of(a), ids_of(b)); });
    ranges_.erase(repeats.begin(), repeats.end());
}

Completer::Completer(const TokenList& tokens, bool whole_pieces)
    : tokens_(tokens), by_bytes_(tokens.size()), whole_pieces_(whole_pieces) {
    std::iota(by_bytes_.begin(), by_bytes_.end(), 0);
    std::ranges::sort(by_bytes_, {}, [&](uint32_t index) { return to_chars(tokens.bytes(index)); });
    for (const uint32_t index : by_bytes_)
        longest_ = std::max(longest_, tokens.bytes(index).size());
}

std::span<const uint32_t> Completer::starting_with(Bytes prefix) const {
    const auto start_of = [&](uint32_t index) {
        return to_chars(tokens_.bytes(index)).substr(0, prefix.size());
    };
    const auto found = std::ranges::equal_range(by_bytes_, to_chars(prefix), {}, start_of);
    return {found.begin(), found.end()};
}

Completer::Completions Completer::complete(Bytes tail, const Engine& engine,
                                           const AddedTokens& added, Interrupt& interrupt) const {
    Completions found;
    if (tail.empty()) return found;
    const Engine::Lease encoder(engine);
    Buffer<TokenId>& ids = encoder->ids;
    for (const uint32_t index : starting_with(tail)) {
        ids.clear();
        if (whole_pieces_) {
            ids.push_back(tokens_.id(index));
        } else {
            encoder->encode_piece(tokens_.bytes(index), interrupt);
        }
        found.add(ids.view());
    }

    // A token may also start inside the tail. What comes before it is then encoded afresh: as a
    // text if it is UTF-8, and else as one piece.
    Buffer<uint8_t> joined;
    const size_t first_start = tail.size() > longest_ ? tail.size() - longest_ : 1;
    for (size_t start = first_start; start < tail.size(); ++start) {
        for (const uint32_t index : starting_with(tail.subspan(start))) {
            joined.clear();
            joined.append(tail.first(start));
            joined.append(tokens_.bytes(index));
            ids.clear();
            if (valid_utf8_prefix(joined.view()) == joined.size()) {
                encoder->encode({Text(joined.view())}, added, interrupt);
            } else {
                encoder->encode_piece(joined.view(), interrupt);
            }
            found.add(covering(ids.view(), tail.size(), engine.model()));
            interrupt.check();
        }
    }

    // More text would take the last white space for its own piece.
    const Char last = decode_utf8_before(tail, tail.size());
    if (last.size < tail.size() && class_of(last.code) == kWhitespace) {
        ids.clear();
        encoder->encode_piece(tail.first(tail.size() - last.size), interrupt);
        encoder->encode_piece(tail.last(last.size), interrupt);
        found.add(ids.view());
    }
    found.sort();
    return found;
}

}  // namespace tokmill
