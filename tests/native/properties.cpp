#include "properties.h"

#include <cstdio>
#include <deque>
#include <numeric>
#include <set>

#include "corpus/json_lines.h"
#include "normalize/unicode_form.h"
#include "plain.h"
#include "pretokenize/metaspace.h"
#include "pretokenize/regex_split.h"
#include "regex_maker.h"
#include "split/splitter.h"
#include "vocab/rank_file.h"

namespace tokmill {
namespace {

// tests/patterns/test_splitting.py compares these with their patterns.
constexpr Grammar kOtherGrammars[] = {
    {.family = Grammar::kCl100k, .max_digits = 1, .marks_in_words = true},
    {.family = Grammar::kO200k, .max_digits = 0, .contractions = false},
    {.family = Grammar::kO200k, .max_digits = 3, .han_apart = true},
    {.family = Grammar::kDeepSeek, .max_digits = 3},
};

// Collects pieces in one string, each with its size, so that equal strings mean equal pieces.
struct PieceCollector final : PieceSink {
    void add_pieces(const PieceList& list) override {
        for (size_t i = 0; i < list.count; ++i) plain::append_piece(list[i], pieces);
    }
    void add_token(Bytes, TokenId id) override { pieces += "special " + std::to_string(id); }

    std::string pieces;
};

// A pipeline with its added tokens and a splitter.
struct Splitting {
    explicit Splitting(Pipeline stages, AddedTokens tokens = {})
        : pipeline(std::move(stages)), added(std::move(tokens)) {}

    // Splits the text as two slices, or as one if `cut` is at either end.
    std::string split(Bytes text, size_t cut = 0) {
        PieceCollector collector;
        splitter.split({Text(text.first(cut))}, added, collector, never);
        splitter.split({Text(text.subspan(cut)), cut == 0}, added, collector, never);
        return collector.pieces;
    }

    void check_cuts(Bytes text, const std::string& whole) {
        const CutFinder cuts(pipeline, added, never);
        for (const size_t cut : {cuts.next(Text(text), text.size() / 2), cuts.last(Text(text))}) {
            CHECK(split(text, cut) == whole);
        }
    }

    Pipeline pipeline;
    AddedTokens added;
    Splitter splitter{pipeline};
    Interrupt never;
};

// The first are those of kGrammars.
std::deque<Splitting> make_splittings() {
    std::deque<Splitting> all;
    for (const Grammar& grammar : kGrammars) all.emplace_back(pipeline_of(grammar));
    for (const Grammar& grammar : kOtherGrammars) all.emplace_back(pipeline_of(grammar));
    const AddedTokens added{AddedTokenSet({{"a b", 1, true, false}, {"a 1", 2, false, true}}),
                            AddedTokenSet({{"  ", 3}, {"\xC3\xA9 ", 4}}),
                            {}};
    const auto grammar = std::make_shared<GrammarSplit>(kGrammars[2]);
    const auto metaspace = std::make_shared<Metaspace>(Metaspace::Options{.is_first = true});
    for (const Pipeline::Normalizers& normalizers :
         {Pipeline::Normalizers{},
          Pipeline::Normalizers{std::make_shared<UnicodeForm>(UnicodeForm::Options{})}}) {
        all.emplace_back(Pipeline{normalizers, {grammar}}, added);
        all.emplace_back(Pipeline{normalizers, {metaspace, grammar}}, added);
    }
    return all;
}

}  // namespace

Pipeline pipeline_of(const Grammar& grammar) {
    return {{}, {std::make_shared<GrammarSplit>(grammar)}};
}

void fail(const char* condition, const char* file, int line) {
    std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    std::abort();
}

void check_splitting(Bytes input) {
    static std::deque<Splitting> splittings = make_splittings();
    static const std::vector<plain::Pattern> patterns(std::begin(kGrammars), std::end(kGrammars));
    if (input.empty()) return;
    const size_t choice = input[0] % splittings.size();
    const Bytes text = input.subspan(1);
    Splitting& splitting = splittings[choice];
    const std::string expected = choice < patterns.size()
                                     ? plain::joined(patterns[choice].split(text))
                                     : splitting.split(text);
    for (const Kernel* candidate : available_kernels()) {
        choose_kernel(candidate->name);
        CHECK(splitting.split(text) == expected);
    }
    splitting.check_cuts(text, expected);
}

void check_patterns(Bytes input) {
    const Bytes text = input.subspan(std::min(input.size(), kPatternBytes));
    RegexMaker maker(input.first(input.size() - text.size()));
    const Regex::Ptr regex = maker.make(3);
    RegexSplit::Options options{.behavior = static_cast<Behavior>(maker.pick(5)),
                                .invert = maker.pick(2) == 1};
    const auto fast = std::make_shared<RegexSplit>(*regex, options);
    options.use_tables = false;
    const auto stepwise = std::make_shared<RegexSplit>(*regex, options);
    const std::string by_steps = Splitting({{}, {stepwise}}).split(text);
    Splitting by_tables({{}, {fast}});
    CHECK(by_tables.split(text) == by_steps);
    by_tables.check_cuts(text, by_steps);

    const auto matches =
        std::make_shared<RegexSplit>(*regex, RegexSplit::Options{Behavior::kRemoved, true});
    if (const auto expected = plain::find_matches(*regex, text)) {
        CHECK(Splitting({{}, {matches}}).split(text) == plain::joined(*expected));
    }

    options.use_tables = true;
    RegexSplit::ByteChars& latin1 = options.byte_chars.emplace();
    std::iota(latin1.begin(), latin1.end(), 0);
    const auto over_bytes = std::make_shared<RegexSplit>(*maker.make(1), options);
    Splitting chain(
        {{}, {fast, std::make_shared<Metaspace>(Metaspace::Options{}), matches, over_bytes}});
    chain.check_cuts(text, chain.split(text));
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
    const FieldTexts texts =
        extract_field(std::array{lines}, "t", std::array<std::string, 2>{"t", "a.b"});
    for (const FieldValues& values : texts.others) {
        const auto line_ends = static_cast<size_t>(std::ranges::count(values.bytes.view(), '\n'));
        CHECK(values.offsets.size() == texts.offsets.size() &&
              line_ends + 1 == values.offsets.size());
    }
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
