#include "properties.h"

#include <cstdio>
#include <numeric>
#include <random>
#include <set>

#include "corpus/json_lines.h"
#include "encode/batch.h"
#include "encode/chunker.h"
#include "normalize/nfc.h"
#include "plain.h"
#include "pretokenize/metaspace.h"
#include "pretokenize/regex_split.h"
#include "regex_maker.h"
#include "vocab/rank_file.h"

namespace tokmill {
namespace {

// Those that plain::split knows.
constexpr Grammar kGrammars[] = {
    {.family = Grammar::kGpt2, .max_digits = 0},
    {.family = Grammar::kGpt2, .max_digits = 1},
    {.family = Grammar::kCl100k, .max_digits = 3, .whole_trailing_space = true},
    {.family = Grammar::kCl100k, .max_digits = 2},
    {.family = Grammar::kCl100k, .max_digits = 1},
    {.family = Grammar::kO200k, .max_digits = 3, .slash_in_tail = true},
};

// tests/test_splitting.py compares these with their patterns.
constexpr Grammar kOtherGrammars[] = {
    {.family = Grammar::kCl100k, .max_digits = 1, .marks_in_words = true},
    {.family = Grammar::kO200k, .max_digits = 0, .contractions = false},
    {.family = Grammar::kO200k, .max_digits = 3, .han_apart = true},
    {.family = Grammar::kDeepSeek, .max_digits = 3},
};

struct PieceCollector final : PieceSink {
    void add_pieces(const PieceList& list) override {
        for (size_t i = 0; i < list.count; ++i) pieces.emplace_back(to_chars(list[i]));
    }
    void add_token(Bytes, TokenId id) override {
        pieces.push_back("special " + std::to_string(id));
    }

    std::vector<std::string> pieces;
};

// Splits the text as two slices, or as one if `cut` is at either end.
std::vector<std::string> split(const Pipeline& pipeline, const AddedTokens& added, Bytes text,
                               size_t cut = 0) {
    PieceCollector collector;
    Interrupt never;
    Splitter splitter(pipeline);
    splitter.split({Text(text.first(cut))}, added, collector, never);
    splitter.split({Text(text.subspan(cut)), cut == 0}, added, collector, never);
    return collector.pieces;
}

void check_cuts(const Pipeline& pipeline, const AddedTokens& added, Bytes text) {
    Interrupt never;
    const CutFinder cuts(pipeline, added, never);
    const std::vector<std::string> whole = split(pipeline, added, text);
    for (const size_t cut : {cuts.next(Text(text), text.size() / 2), cuts.last(Text(text))}) {
        CHECK(split(pipeline, added, text, cut) == whole);
    }
}

}  // namespace

Pipeline pipeline_of(const Grammar& grammar) {
    return {{}, {std::make_shared<GrammarSplit>(grammar)}};
}

void fail(const char* condition, const char* file, int line) {
    std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    std::abort();
}

void check_splitting(Bytes text) {
    for (const Grammar& grammar : kGrammars) {
        const Pipeline pipeline = pipeline_of(grammar);
        const std::vector<std::string> expected = plain::split(grammar, text);
        for (const Kernel* candidate : available_kernels()) {
            choose_kernel(candidate->name);
            CHECK(split(pipeline, {}, text) == expected);
        }
        check_cuts(pipeline, {}, text);
    }
    for (const Grammar& grammar : kOtherGrammars) {
        const Pipeline pipeline = pipeline_of(grammar);
        const std::vector<std::string> expected = split(pipeline, {}, text);
        for (const Kernel* candidate : available_kernels()) {
            choose_kernel(candidate->name);
            CHECK(split(pipeline, {}, text) == expected);
        }
        check_cuts(pipeline, {}, text);
    }
    const AddedTokens added{AddedTokenSet({{"a b", 1, true, false}, {"a 1", 2, false, true}}),
                            AddedTokenSet({{"  ", 3}, {"\xC3\xA9 ", 4}}),
                            {}};
    const auto grammar = std::make_shared<GrammarSplit>(kGrammars[2]);
    for (const Pipeline::Normalizers& normalizers :
         {Pipeline::Normalizers{}, Pipeline::Normalizers{std::make_shared<Nfc>()}}) {
        check_cuts({normalizers, {grammar}}, added, text);
        check_cuts({normalizers,
                    {std::make_shared<Metaspace>(Metaspace::Options{.is_first = true}), grammar}},
                   added, text);
    }
}

void check_patterns(Bytes input) {
    constexpr size_t kPatternBytes = 24;
    const Bytes text = input.subspan(std::min(input.size(), kPatternBytes));
    RegexMaker maker(input.first(input.size() - text.size()));
    const Regex::Ptr regex = maker.make(3);
    RegexSplit::Options options{.behavior = static_cast<Behavior>(maker.pick(5)),
                                .invert = maker.pick(2) == 1};
    const auto fast = std::make_shared<RegexSplit>(*regex, options);
    options.use_tables = false;
    const auto stepwise = std::make_shared<RegexSplit>(*regex, options);
    CHECK(split({{}, {fast}}, {}, text) == split({{}, {stepwise}}, {}, text));
    check_cuts({{}, {fast}}, {}, text);

    const auto matches =
        std::make_shared<RegexSplit>(*regex, RegexSplit::Options{Behavior::kRemoved, true});
    if (const auto expected = plain::find_matches(*regex, text)) {
        CHECK(split({{}, {matches}}, {}, text) == *expected);
    }

    options.use_tables = true;
    RegexSplit::ByteChars& latin1 = options.byte_chars.emplace();
    std::iota(latin1.begin(), latin1.end(), 0);
    const auto over_bytes = std::make_shared<RegexSplit>(*maker.make(1), options);
    check_cuts({{}, {fast, std::make_shared<Metaspace>(Metaspace::Options{}), matches, over_bytes}},
               {}, text);
}

void check_encoding(Bytes text) {
    std::mt19937 random(static_cast<uint32_t>(text.size()));
    plain::Ranks ranks;
    for (int byte = 0; byte < 256; ++byte) ranks[std::string(1, static_cast<char>(byte))] = 0;
    for (size_t i = 0; i < text.size(); ++i) {
        ranks[std::string(
            to_chars(text).substr(random() % text.size(), 2 + random() % 3 * (random() % 4)))] = 0;
    }
    TokenList tokens;
    for (auto& [token, rank] : ranks) {
        rank = static_cast<TokenId>(random() % 1000 << 20 | tokens.size());
        tokens.add(to_bytes(token), rank);
    }
    const Grammar& grammar = kGrammars[text.size() % std::size(kGrammars)];
    std::vector<TokenId> expected;
    for (const std::string& piece : plain::split(grammar, text))
        plain::encode_piece(ranks, piece, expected);

    const Engine engine(tokens, {}, {}, pipeline_of(grammar));
    const Text twice[] = {Text(text), Text(text)};  // the second time, from the cache
    Interrupt never;
    const FlatIds flat = encode_batch(engine, {twice}, {}, {}, never);
    const TokenId* ids = flat.ids.as<TokenId>();
    CHECK(std::vector(ids, ids + flat.offsets[1]) == expected);
    CHECK(std::vector(ids + flat.offsets[1], ids + flat.offsets[2]) == expected);

    Buffer<uint8_t> decoded;
    CHECK(engine.model().token_bytes().decode(expected, decoded) == expected.size());
    CHECK(std::ranges::equal(decoded.view(), text));

    size_t covered = 0;
    for (const Range& chunk :
         chunk_text(engine, Text(text), {},
                    {40, 3, text.size(), static_cast<Boundary>(text.size() % 4)}, never)) {
        CHECK(chunk.begin <= covered && covered < chunk.end);
        covered = chunk.end;
    }
    CHECK(covered == text.size());
}

void check_rank_file(Bytes file) {
    TokenList tokens;
    try {
        tokens = parse_rank_file(file);
    } catch (const InputError&) {
        return;
    }
    const TokenList again = parse_rank_file(to_bytes(write_rank_file(tokens)));
    const auto entries = [](const TokenList& list) {
        std::multiset<std::pair<TokenId, std::string_view>> all;
        for (size_t i = 0; i < list.size(); ++i) all.emplace(list.id(i), to_chars(list.bytes(i)));
        return all;
    };
    CHECK(entries(again) == entries(tokens));
}

void check_json_lines(Bytes lines) {
    const FieldTexts texts = extract_field(std::array{lines}, "t");
    CHECK(texts.consumed <= lines.size() &&
          valid_utf8_prefix(texts.bytes.view()) == texts.bytes.size());
    std::string written;
    for (size_t i = 1; i < texts.offsets.size(); ++i) {
        written += R"({"t":")";
        for (const uint8_t byte : std::span(texts.bytes.data() + texts.offsets[i - 1],
                                            texts.bytes.data() + texts.offsets[i])) {
            char escaped[8];
            const bool is_plain = byte >= ' ' && byte != '"' && byte != '\\';
            std::snprintf(escaped, sizeof escaped, is_plain ? "%c" : "\\u%04x", byte);
            written += escaped;
        }
        written += "\"}\n";
    }
    const FieldTexts again = extract_field(std::array{to_bytes(written)}, "t");
    CHECK(again.offsets == texts.offsets &&
          std::ranges::equal(again.bytes.view(), texts.bytes.view()));
}

}  // namespace tokmill
