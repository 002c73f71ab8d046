#include "properties.h"

#include <cstdio>
#include <random>

#include "corpus/json_lines.h"
#include "encode/batch.h"
#include "encode/chunker.h"
#include "plain.h"
#include "vocab/rank_file.h"

namespace tokmill {
namespace {

constexpr Grammar kGrammars[] = {
    {Grammar::kGpt2, 0, false},   {Grammar::kGpt2, 1, false},   {Grammar::kCl100k, 3, true},
    {Grammar::kCl100k, 2, false}, {Grammar::kCl100k, 1, false}, {Grammar::kO200k, 3, false},
};

struct PieceList final : PieceSink {
    void add_pieces(const uint8_t* text, std::span<const uint32_t> bounds) override {
        for (size_t i = 1; i < bounds.size(); ++i)
            pieces.emplace_back(text + bounds[i - 1], text + bounds[i]);
    }
    void add_special(const uint8_t*, TokenId id) override {
        pieces.push_back("special " + std::to_string(id));
    }

    std::vector<std::string> pieces;
};

std::vector<std::string> split(const Pattern& pattern, const SpecialRules& specials,
                               std::initializer_list<Bytes> texts) {
    PieceList list;
    Interrupt never;
    for (const Bytes text : texts)
        Splitter(pattern, nullptr).split(Text(text), specials, list, never);
    return list.pieces;
}

void check_cuts(const Pattern& pattern, const SpecialRules& specials, Bytes text) {
    Interrupt never;
    const CutFinder cuts(pattern, specials, never);
    const std::vector<std::string> whole = split(pattern, specials, {text});
    for (const size_t cut : {cuts.next(Text(text), text.size() / 2), cuts.last(Text(text))}) {
        CHECK(split(pattern, specials, {text.first(cut), text.subspan(cut)}) == whole);
    }
}

std::string to_base64(Bytes bytes) {
    constexpr std::string_view kDigits =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string digits;
    for (size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
        const unsigned next = bit / 8 + 1 < bytes.size() ? bytes[bit / 8 + 1] : 0;
        digits += kDigits[(unsigned{bytes[bit / 8]} << 8 | next) >> (10 - bit % 8) & 63];
    }
    return digits + "==";
}

}  // namespace

void fail(const char* condition, const char* file, int line) {
    std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    std::abort();
}

void check_splitting(Bytes text) {
    for (const Grammar& grammar : kGrammars) {
        const Pattern pattern{.grammar = grammar, .foreign = {}};
        const std::vector<std::string> expected = plain::split(grammar, text);
        for (const Kernel* candidate : available_kernels()) {
            choose_kernel(candidate->name);
            CHECK(split(pattern, {}, {text}) == expected);
        }
        check_cuts(pattern, {}, text);
    }
    const SpecialRules specials{SpecialSet({{"a b", 1, true, false}, {"a 1", 2, false, true}}),
                                SpecialSet({{"  ", 3}, {"\xC3\xA9 ", 4}}),
                                {}};
    for (const unsigned options : {0U, 1U, 2U, 3U}) {
        check_cuts({kGrammars[2], {}, (options & 1) != 0, (options & 2) != 0}, specials, text);
    }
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

    const Engine engine(tokens, {}, {}, {.grammar = grammar, .foreign = {}});
    const Text twice[] = {Text(text), Text(text)};  // the second time, from the cache
    Interrupt never;
    const FlatIds flat = encode_batch(engine, twice, {}, {}, never);
    const TokenId* ids = flat.ids.as<TokenId>();
    CHECK(std::vector(ids, ids + flat.offsets[1]) == expected);
    CHECK(std::vector(ids + flat.offsets[1], ids + flat.offsets[2]) == expected);

    Buffer<uint8_t> decoded;
    CHECK(engine.vocabulary().spellings().decode(expected, decoded) == expected.size());
    CHECK(std::ranges::equal(decoded.view(), text));

    size_t covered = 0;
    for (const Range& chunk : chunk_text(engine, Text(text), {}, 40, 3, text.size(), never)) {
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
    std::string written;
    for (size_t i = 0; i < tokens.size(); ++i) {
        written += to_base64(tokens.bytes(i)) + " " + std::to_string(tokens.id(i)) + "\n";
    }
    const TokenList again = parse_rank_file(to_bytes(written));
    CHECK(again.size() == tokens.size());
    for (size_t i = 0; i < tokens.size(); ++i) {
        CHECK(again.id(i) == tokens.id(i) && std::ranges::equal(again.bytes(i), tokens.bytes(i)));
    }
}

void check_json_lines(Bytes lines) {
    const FieldTexts texts = extract_field(lines, "t");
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
    const FieldTexts again = extract_field(to_bytes(written), "t");
    CHECK(again.offsets == texts.offsets &&
          std::ranges::equal(again.bytes.view(), texts.bytes.view()));
}

}  // namespace tokmill
