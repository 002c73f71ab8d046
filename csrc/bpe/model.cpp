#include "bpe/model.h"

#include <map>
#include <numeric>

namespace tokmill {
namespace {

constexpr Symbol kByteSymbols = 256;

size_t count_pending(const TokenList& tokens, const MergeRules& rules) {
    if (rules.list == nullptr) return tokens.size();
    if (rules.list->size() > kMaxTokens) throw InputError("over the limit of 2,000,000 merges");
    return rules.list->size();
}

[[noreturn]] void throw_missing_byte(Symbol byte) {
    constexpr std::string_view kHex = "0123456789abcdef";
    std::string name = {'0', 'x', kHex[byte / 16], kHex[byte % 16]};
    if (byte > ' ' && byte <= '~') name += {' ', '(', '\'', static_cast<char>(byte), '\'', ')'};
    throw InputError("the vocabulary has no token for the byte " + name);
}

}  // namespace

BpeModel::BpeModel(const TokenList& tokens, const TokenList& added, const MergeRules& rules)
    : token_bytes_(tokens, added),
      whole_pieces_(rules.whole_pieces),
      // A list may hold several merges for a token, but only one is ever used.
      pairs_(tokens.size() + added.size(), count_pending(tokens, rules)) {
    find_merges(number_symbols(tokens, rules));
    find_unreachable_tokens(tokens);
}

// Returns what each symbol above the bytes would be.
std::vector<BpeModel::PendingToken> BpeModel::number_symbols(const TokenList& tokens,
                                                             const MergeRules& rules) {
    std::vector<PendingToken> pending;
    pending.reserve(tokens.size());
    ids_.assign(kByteSymbols, kNoToken);
    sizes_.assign(kByteSymbols, 1);
    size_t total_size = 0;
    const auto add = [&](TokenId id, Bytes bytes, size_t left_size) {
        total_size += bytes.size();
        if (total_size > kMaxVocabularyBytes)
            throw InputError("the merges are over the limit of 1 GiB");
        pending.push_back({bytes, left_size});
        ids_.push_back(id);
        sizes_.push_back(static_cast<uint32_t>(bytes.size()));
    };

    std::vector<uint32_t> by_id(tokens.size());
    std::iota(by_id.begin(), by_id.end(), 0);
    const auto id_of = [&](uint32_t index) { return tokens.id(index); };
    if (!std::ranges::is_sorted(by_id, {}, id_of)) std::ranges::sort(by_id, {}, id_of);
    for (const uint32_t index : by_id) {
        const Bytes bytes = tokens.bytes(index);
        if (bytes.size() == 1) ids_[bytes[0]] = id_of(index);
        if (bytes.size() > 1 && rules.list == nullptr) add(id_of(index), bytes, 0);
    }
    if (rules.list == nullptr) return pending;
    for (const Merge& merge : *rules.list) {
        const auto left = token_bytes_.find(merge.left), right = token_bytes_.find(merge.right);
        const auto merged = token_bytes_.find(merge.merged);
        if (!left || !right || !merged || left->empty() || right->empty() ||
            std::string(to_chars(*left)).append(to_chars(*right)) != to_chars(*merged)) {
            throw InputError("merge " + std::to_string(pending.size() + 1) +
                             " does not join two tokens into a third");
        }
        add(merge.merged, *merged, left->size());
    }
    return pending;
}

// Wherever a token is made, no merge has crossed its ends, so its bytes have merged just as they
// would alone. Of all its splits, then, only one is ever used, and the table needs only that one.
// Only shorter tokens take part in making it, so going by length finds each from those before.
void BpeModel::find_merges(const std::vector<PendingToken>& pending) {
    std::map<size_t, std::vector<uint32_t>> by_size;
    for (uint32_t index = 0; index < pending.size(); ++index) {
        by_size[pending[index].bytes.size()].push_back(index);
    }
    parts_.assign(ids_.size(), {kNoMerge, kNoMerge});
    const auto accept = [&](uint32_t index, std::span<const Symbol> parts) {
        const auto [bytes, left_size] = pending[index];
        if (parts.size() != 2 || (left_size != 0 && left_size != sizes_[parts[0]])) return;
        if (left_size != 0 && pairs_.find_any(parts[0], parts[1]) != kNoMerge)
            return;  // listed twice
        pairs_.add(parts[0], parts[1], kByteSymbols + index);
        parts_[kByteSymbols + index] = {parts[0], parts[1]};
        const Bytes left = bytes.first(sizes_[parts[0]]), right = bytes.last(sizes_[parts[1]]);
        if (left.back() < 0x80 && right.front() < 0x80) return;  // it touches no longer character
        seams_->add_merge(left, right);
        whole_chars_.add_merge({left, parts[0]}, {right, parts[1]}, kByteSymbols + index);
    };

    Merger merger(pairs_, sizes_, /*whole_chars=*/nullptr);
    Interrupt never;
    for (const auto& [size, indices] : by_size) {
        if (size > ShortMerger::kMaxSize) {
            for (const uint32_t index : indices)
                accept(index, merger.merge(pending[index].bytes, never));
            continue;
        }
        Bytes pieces[ShortMerger::kLanes];
        for (size_t first = 0; first < indices.size(); first += ShortMerger::kLanes) {
            const size_t count = std::min(ShortMerger::kLanes, indices.size() - first);
            for (size_t i = 0; i < count; ++i) pieces[i] = pending[indices[first + i]].bytes;
            merger.short_pieces.merge({pieces, count});
            for (size_t i = 0; i < count; ++i)
                accept(indices[first + i], merger.short_pieces.result(i));
        }
    }
}

void BpeModel::find_unreachable_tokens(const TokenList& tokens) {
    std::vector<TokenId> reached;
    for (Symbol symbol = kByteSymbols; symbol < ids_.size(); ++symbol) {
        if (parts_[symbol][0] != kNoMerge) reached.push_back(ids_[symbol]);
    }
    const auto byte_tokens =
        kByteSymbols - std::count(ids_.begin(), ids_.begin() + kByteSymbols, kNoToken);
    if (reached.size() + static_cast<size_t>(byte_tokens) == tokens.size()) return;
    if (!std::ranges::is_sorted(reached)) std::ranges::sort(reached);
    for (size_t index = 0; index < tokens.size(); ++index) {
        const Bytes bytes = token_bytes_.find(tokens.id(index)).value_or(Bytes());
        if (bytes.size() == 1 || std::ranges::binary_search(reached, tokens.id(index))) continue;
        unreachable_[to_chars(bytes)] = tokens.id(index);
        if (whole_pieces_) seams_->add_whole_piece_token(bytes);
    }
}

void BpeModel::append_ids(Bytes piece, std::span<const Symbol> symbols,
                          Buffer<TokenId>& out) const {
    if (whole_pieces_ && symbols.size() != 1 && !unreachable_.empty()) {
        const auto found = unreachable_.find(to_chars(piece));
        if (found != unreachable_.end()) return out.push_back(found->second);
    }
    TokenId* end = out.room(symbols.size());
    for (const Symbol symbol : symbols) {
        if (ids_[symbol] == kNoToken) throw_missing_byte(symbol);
        *end++ = ids_[symbol];
    }
    out.set_end(end);
}

TokenId BpeModel::find(Bytes token) const {
    if (const auto found = unreachable_.find(to_chars(token)); found != unreachable_.end()) {
        return found->second;
    }
    if (token.size() > kMaxTokenSize) return kNoToken;
    Merger merger = make_merger();
    Interrupt never;
    const std::span<const Symbol> symbols = merger.merge(token, never);
    return symbols.size() == 1 ? ids_[symbols[0]] : kNoToken;
}

std::vector<Merge> BpeModel::merges() const {
    std::vector<Merge> merges;
    for (Symbol symbol = kByteSymbols; symbol < ids_.size(); ++symbol) {
        const auto [left, right] = parts_[symbol];
        if (left == kNoMerge) continue;
        for (const Symbol part : parts_[symbol]) {
            if (ids_[part] == kNoToken) throw_missing_byte(part);
        }
        merges.push_back({ids_[left], ids_[right], ids_[symbol]});
    }
    return merges;
}

}  // namespace tokmill
