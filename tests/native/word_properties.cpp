// WordPiece, Unigram and the stages that go with them, against plain ways.
#include <map>

#include "encode/engine.h"
#include "model/unigram.h"
#include "model/wordpiece.h"
#include "normalize/bert.h"
#include "normalize/precompiled.h"
#include "pretokenize/words.h"
#include "properties.h"

namespace tokmill {
namespace {

using Names = std::map<std::string, TokenId>;
constexpr TokenId kUnknown = 0;

// The text that `rewrite` makes, and each byte's alignment.
template <class Rewrite>
std::pair<std::string, std::vector<uint32_t>> traced(Bytes text, Rewrite rewrite) {
    TextVersions versions;
    const Bytes result = rewrite(versions.load(Text(text), /*keeps_alignments=*/true), versions);
    const uint32_t* const alignments = versions.alignments(result.data());
    return {std::string(to_chars(result)), {alignments, alignments + result.size()}};
}

std::vector<size_t> char_starts(std::string_view word) {
    std::vector<size_t> starts{0};
    while (starts.back() < word.size())
        starts.push_back(starts.back() + decode_utf8(to_bytes(word), starts.back()).size);
    return starts;
}

// The pieces that a pipeline splits a text into.
struct Words final : PieceSink {
    Words(const Pipeline& pipeline, Bytes text) {
        Interrupt never;
        Splitter(pipeline).split({Text(text)}, {}, *this, never);
    }
    void add_pieces(const PieceList& list) override {
        for (size_t i = 0; i < list.count; ++i) all.emplace_back(to_chars(list[i]));
    }
    void add_token(Bytes, TokenId) override {}

    std::vector<std::string> all;
};

Names names_from(const std::vector<std::string>& words, const std::string& prefix,
                 std::mt19937& random) {
    Names names{{"<unk>", kUnknown}};
    for (const std::string& word : words) {
        const std::vector<size_t> starts = char_starts(word);
        for (size_t first = 0; first + 1 < starts.size(); ++first) {
            const size_t last = std::min(first + 1 + random() % 5 / 2, starts.size() - 1);
            const std::string name = (first > 0 ? prefix : "") +
                                     word.substr(starts[first], starts[last] - starts[first]);
            if (valid_utf8_prefix(to_bytes(name)) == name.size())
                names.try_emplace(name, names.size());
        }
    }
    return names;
}

TokenList list_of(const Names& names) {
    TokenList tokens;
    for (const auto& [name, id] : names) tokens.add(to_bytes(name), id);
    return tokens;
}

std::vector<TokenId> plain_wordpiece(const std::string& word, const Names& names) {
    const std::vector<size_t> starts = char_starts(word);
    std::vector<TokenId> ids;
    for (size_t first = 0, last = 0; first + 1 < starts.size(); first = last) {
        const auto name = [&] {
            return (first > 0 ? "##" : "") +
                   word.substr(starts[first], starts[last] - starts[first]);
        };
        for (last = starts.size() - 1; last > first && !names.contains(name());) --last;
        if (last == first || starts.size() > 101) return {kUnknown};
        ids.push_back(names.at(name()));
    }
    return ids;
}

std::vector<TokenId> plain_unigram(const std::string& word, const Names& names,
                                   const Unigram::Options& options) {
    struct Path {
        double sum = -1e300;
        std::vector<TokenId> ids;
    };
    const std::vector<size_t> starts = char_starts(word);
    std::vector<Path> best(starts.size());
    best[0].sum = 0;
    for (size_t first = 0; first + 1 < starts.size(); ++first) {
        for (size_t last = first + 1; last < std::min(starts.size(), first + 6); ++last) {
            const auto found = names.find(word.substr(starts[first], starts[last] - starts[first]));
            if (found == names.end() && last > first + 1) continue;
            const TokenId id = found == names.end() ? kUnknown : found->second;
            Path path = best[first];
            path.sum += found == names.end() ? options.unknown_score : options.scores[id];
            if (id != kUnknown || path.ids.empty() || path.ids.back() != kUnknown)
                path.ids.push_back(id);
            if (path.sum > best[last].sum) best[last] = path;
        }
    }
    return best.back().ids;
}

template <class Plain>
void check_model(const Engine& engine, Bytes text, const std::vector<std::string>& words,
                 Plain plain) {
    std::vector<TokenId> expected;
    for (const std::string& word : words)
        std::ranges::copy(plain(word), std::back_inserter(expected));
    const Engine::Lease encoder(engine);
    Interrupt never;
    encoder->encode({Text(text)}, {}, never);
    CHECK(std::ranges::equal(encoder->ids.view(), expected));

    Buffer<TokenSpan> spans;  // and this time from the cache
    encoder->ids.clear();
    encoder->encode(Text(text), {}, never, spans);
    CHECK(std::ranges::equal(encoder->ids.view(), expected) && spans.size() == expected.size());
    CHECK(spans.empty() || spans.view().back().word + 1 == words.size());
}

}  // namespace

void check_precompiled(Bytes char_map, Bytes text) {
    if (text.empty()) return;
    const Precompiled rules(char_map);
    const auto quick = traced(text, [&](Bytes all, TextVersions& versions) {
        return rules.normalize(all, {}, versions);
    });
    const auto plain = traced(text, [&](Bytes all, TextVersions& versions) {
        return rules.normalize_without_table(all, versions);
    });
    CHECK(quick.first == plain.first && quick.second.size() == plain.second.size());
    if (valid_utf8_prefix(to_bytes(plain.first)) == plain.first.size()) CHECK(quick == plain);
}

void check_words(Bytes text) {
    text = text.first(std::min<size_t>(text.size(), 300));  // the plain ways are quadratic
    if (text.empty()) return;
    std::mt19937 random(static_cast<uint32_t>(text.size()));

    static const auto bert = std::make_shared<BertNormalizer>(BertNormalizer::Options{});
    if (valid_utf8_prefix(text) == text.size()) {
        CHECK(traced(text, [](Bytes all, TextVersions& versions) {
                  return bert->normalize(all, {}, versions);
              }) == traced(text, [](Bytes all, TextVersions& versions) {
                  return bert->normalize_in_passes(all, {}, versions);
              }));
    }
    static const Pipeline as_bert({bert}, {std::make_shared<WordSplit>(true)});
    const Words words(as_bert, text);
    const Names names = names_from(words.all, "##", random);
    const WordPiece::Options unknown{.unknown = kUnknown};
    check_model(Engine(std::make_unique<WordPiece>(list_of(names), TokenList(), unknown), as_bert),
                text, words.all,
                [&](const std::string& word) { return plain_wordpiece(word, names); });

    static const Pipeline fused({}, {std::make_shared<SpacedWords>(U'\u2581')});
    static const Pipeline apart(
        {}, {std::make_shared<WordSplit>(false), std::make_shared<Metaspace>(Metaspace::Options{
                                                     .space_symbol = U'\u2581', .splits = true})});
    const Words spaced(apart, text);
    CHECK(Words(fused, text).all == spaced.all);
    const Names pieces = names_from(spaced.all, "", random);
    Unigram::Options options{.scores = {}, .unknown_score = -20, .fallback = {{}, kUnknown, true}};
    for (size_t id = 0; id < pieces.size(); ++id)
        options.scores.push_back(-0.1 * static_cast<double>(1 + random() % 4));
    check_model(Engine(std::make_unique<Unigram>(list_of(pieces), TokenList(), options), fused),
                text, spaced.all,
                [&](const std::string& word) { return plain_unigram(word, pieces, options); });
}

}  // namespace tokmill
