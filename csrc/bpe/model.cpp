#include "bpe/model.h"

namespace tokmill {
namespace {

size_t most_merges(const TokenList& tokens, const MergeRules& rules) {
    const size_t for_chars = rules.over_chars ? tokens.total_size() : 0;
    const size_t listed = rules.list ? rules.list->merges.size() : tokens.size();
    return std::min(for_chars + listed, kMaxTokens);
}

}  // namespace

BpeModel::BpeModel(const TokenList& tokens, const TokenList& others, const MergeRules& rules)
    : Model(tokens, others),
      whole_pieces_(rules.whole_pieces),
      over_chars_(rules.over_chars),
      has_priorities_(!rules.priorities.empty()),
      fallback_(rules.fallback),
      // A list may hold several merges for a token, but only one is ever used.
      pairs_(tokens.size() + others.size(), most_merges(tokens, rules)) {
    fallback_.check();
    if (over_chars_) byte_seams_ = std::make_shared<ByteSeams>();
    Symbols symbols(tokens, token_bytes(), rules);
    ids_ = std::move(symbols.ids);
    sizes_ = std::move(symbols.sizes);
    first_merge_ = symbols.first_merge;
    find_merges(symbols);
    find_unreachable_tokens(tokens);
    keep_unknown_runs_whole();
    if (over_chars_ && whole_pieces_) {
        // With no pattern before them, fragments could be any token.
        wide_seams_ = nullptr;
        byte_seams_ = nullptr;
    }
}

std::vector<std::shared_ptr<const PreTokenizer>> BpeModel::seams() const {
    std::vector<std::shared_ptr<const PreTokenizer>> stages;
    if (byte_seams_) stages.push_back(byte_seams_);
    if (wide_seams_) stages.push_back(wide_seams_);
    return stages;
}

// Wherever a token is made, no merge has crossed its ends, so its bytes have merged just as they
// would alone. Of all its splits, then, only one is ever used, and the table needs only that one.
// Only shorter tokens take part in making it, so going by length finds each from those before.
void BpeModel::find_merges(const Symbols& symbols) {
    const auto count = static_cast<Symbol>(ids_.size());
    // A list gives a token's merges one after another, and they need only be tried together.
    const auto continues = [&](Symbol symbol) {
        return symbol > first_merge_ && symbol < count && ids_[symbol] == ids_[symbol - 1];
    };
    std::array<std::vector<Symbol>, ShortMerger::kMaxSize + 1> short_by_size;
    std::vector<Symbol> long_ones;
    for (Symbol symbol = kByteSymbols; symbol < count; ++symbol) {
        if (continues(symbol)) continue;
        const size_t size = sizes_[symbol];
        (size < short_by_size.size() ? short_by_size[size] : long_ones).push_back(symbol);
    }
    std::ranges::stable_sort(long_ones, {}, [&](Symbol symbol) { return sizes_[symbol]; });
    children_.assign(count, {kNoMerge, kNoMerge});
    const auto accept = [&](Symbol symbol, std::span<const Symbol> parts) {
        if (parts.size() != 2) return;
        if (symbols.definitions[symbol].left_size != 0) {
            while (symbols.definitions[symbol].left_size != sizes_[parts[0]]) {
                if (!continues(++symbol)) return;
            }
            if (pairs_.find_any(parts[0], parts[1]) != kNoMerge) return;  // listed twice
        }
        add_merge(symbols, symbol, parts[0], parts[1]);
    };
    const auto bytes_of = [&](Symbol symbol) {
        return Bytes(symbols.definitions[symbol].bytes, sizes_[symbol]);
    };

    Merger merger = make_merger();
    Bytes pieces[ShortMerger::kMaxPieces];
    for (const std::vector<Symbol>& group : short_by_size) {
        for (size_t first = 0; first < group.size(); first += ShortMerger::kMaxPieces) {
            const size_t batch_size = std::min(ShortMerger::kMaxPieces, group.size() - first);
            for (size_t i = 0; i < batch_size; ++i) {
                pieces[i] = bytes_of(group[first + i]);
                prefetch(pieces[i].data());
                prefetch(&children_[group[first + i]]);
            }
            merger.short_pieces.merge({pieces, batch_size});
            for (size_t i = 0; i < batch_size; ++i)
                accept(group[first + i], merger.short_pieces.result(i));
        }
    }
    Interrupt never;
    for (const Symbol symbol : long_ones) accept(symbol, merger.merge(bytes_of(symbol), never));
}

void BpeModel::add_merge(const Symbols& symbols, Symbol merged, Symbol left, Symbol right) {
    const Symbols::Definition& definition = symbols.definitions[merged];
    pairs_.add(left, right, definition.priority);
    if (definition.priority != merged) pairs_.add_tie(left, right, merged);
    children_[merged] = {left, right};

    const Bytes left_bytes(definition.bytes, sizes_[left]);
    const Bytes right_bytes(definition.bytes + sizes_[left], sizes_[right]);
    merges_across_words_ += joins_words(left_bytes, right_bytes) ? 1 : 0;
    if (byte_seams_) byte_seams_->add_merge(left_bytes, right_bytes);
    const bool touches_longer_char = left_bytes.back() >= 0x80 || right_bytes.front() >= 0x80;
    if (!touches_longer_char) return;
    wide_seams_->add_merge(left_bytes, right_bytes);
    whole_chars_.add_merge({left_bytes, left}, {right_bytes, right}, definition.priority);
}

std::vector<TokenId> BpeModel::reachable_ids() const {
    std::vector<TokenId> ids;
    ids.reserve(ids_.size());
    for (Symbol symbol = 0; symbol < ids_.size(); ++symbol) {
        const bool is_made = symbol < kByteSymbols || children_[symbol][0] != kNoMerge;
        if (is_made && ids_[symbol] != kNoToken) ids.push_back(ids_[symbol]);
    }
    return ids;
}

const TokenIndex& BpeModel::reachable() const {
    return reachable_.get([&] { return TokenIndex(token_bytes(), reachable_ids()); });
}

void BpeModel::find_unreachable_tokens(const TokenList& tokens) {
    std::vector<TokenId> reached = reachable_ids();
    if (reached.size() == tokens.size()) return;
    std::vector<bool> is_reached(2 * tokens.size());  // ids beyond these are searched for
    std::erase_if(reached, [&](TokenId id) {
        if (id < is_reached.size()) is_reached[id] = true;
        return id < is_reached.size();
    });
    std::ranges::sort(reached);
    for (size_t index = 0; index < tokens.size(); ++index) {
        const TokenId id = tokens.id(index);
        if (id < is_reached.size() ? is_reached[id] : std::ranges::binary_search(reached, id)) {
            continue;
        }
        unreachable_.add(tokens.bytes(index), id);
        if (whole_pieces_) wide_seams_->add_whole_piece_token(tokens.bytes(index));
    }
}

// Removes the seams that could split a run of unknown characters, since the run may become one id.
// A seam must be beside something that has a token.
void BpeModel::keep_unknown_runs_whole() {
    if (fallback_.unknown == kNoToken) return;
    std::bitset<256> known;
    bool can_be_unknown = false;
    for (Symbol byte = 0; byte < kByteSymbols; ++byte) {
        known[byte] = ids_[byte] != kNoToken;
        can_be_unknown |= !known[byte] && fallback_.byte_id(static_cast<uint8_t>(byte)) == kNoToken;
    }
    if (!can_be_unknown) return;
    if (!over_chars_) {
        wide_seams_ = nullptr;
        return;
    }
    byte_seams_->keep_only_beside(known);
    for (char32_t code = 0x800; code < 0x10000; ++code) {
        if (whole_chars_.symbol_of(code) == 0 || ids_[whole_chars_.symbol_of(code)] == kNoToken) {
            wide_seams_->forbid_before(code);
        }
    }
}

std::vector<std::string> BpeModel::unreachable_tokens() const {
    std::vector<std::string> tokens;
    tokens.reserve(unreachable_.ids().size());
    for (const auto& [token, id] : unreachable_.ids()) tokens.push_back(token);
    return tokens;
}

bool BpeModel::is_plain_over_bytes() const {
    const bool has_every_byte = std::count(ids_.begin(), ids_.begin() + 256, kNoToken) == 0;
    const bool has_whole_piece_tokens = !unreachable_.ids().empty() || !fallback_.byte_ids.empty();
    return !over_chars_ && !has_priorities_ && has_every_byte &&
           !(whole_pieces_ && has_whole_piece_tokens);
}

TokenId BpeModel::find(Bytes token) const {
    if (token.size() > kMaxTokenSize) return kNoToken;
    if (const TokenId id = unreachable_.find(token); id != kNoToken) return id;
    if (token.size() != 1) return reachable().find(token);
    return ids_[token[0]] != kNoToken ? ids_[token[0]] : fallback_.byte_id(token[0]);
}

std::vector<Merge> BpeModel::merges() const {
    std::vector<Merge> merges;
    for (Symbol symbol = first_merge_; symbol < ids_.size(); ++symbol) {
        const auto [left, right] = children_[symbol];
        if (left == kNoMerge) continue;
        if (ids_[left] == kNoToken || ids_[right] == kNoToken) {
            const Bytes token = token_bytes().at(ids_[symbol]);
            throw_missing(ids_[left] == kNoToken ? token.first(sizes_[left])
                                                 : token.last(sizes_[right]));
        }
        merges.push_back({ids_[left], ids_[right], ids_[symbol]});
    }
    return merges;
}

}  // namespace tokmill
