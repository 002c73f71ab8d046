// The properties of models over bytes.
#include <deque>

#include "encode/batch.h"
#include "encode/chunker.h"
#include "plain.h"
#include "targets.h"

namespace tokmill {
namespace {

// Every byte, and substrings of the text, with random ranks.
plain::Ranks ranks_from(Bytes text) {
    std::mt19937 random(static_cast<uint32_t>(text.size()));
    plain::Ranks ranks;
    for (int byte = 0; byte < 256; ++byte) ranks[std::string(1, static_cast<char>(byte))] = 0;
    for (size_t i = 0; i < text.size(); ++i) {
        const size_t at = random() % text.size(), size = 2 + random() % 3 * (i % 4);
        ranks[std::string(to_chars(text).substr(at, size))] = 0;
    }
    TokenId index = 0;
    for (auto& [token, rank] : ranks) rank = static_cast<TokenId>(random() % 1000 << 20 | index++);
    return ranks;
}

TokenList tokens_of(const plain::Ranks& ranks) {
    TokenList tokens;
    for (const auto& [token, rank] : ranks) tokens.add(to_bytes(token), rank);
    return tokens;
}

// An engine with random ranks made from a sample, and the reference to check it against.
struct TrainedBpe {
    TrainedBpe(Bytes sample, const Grammar& grammar)
        : ranks(ranks_from(sample)),
          pattern(grammar),
          engine(tokens_of(ranks), {}, {}, pipeline_of(grammar)) {}

    // Checks encoding and decoding against the reference, and returns the ids.
    std::vector<TokenId> check(Bytes text) const {
        std::vector<TokenId> expected;
        for (const std::string& piece : pattern.split(text)) {
            plain::encode_piece(ranks, piece, expected);
        }
        const Engine::Lease encoder(engine);
        Interrupt never;
        for (int round = 0; round < 2; ++round) {  // the second time, from the cache
            encoder->ids.clear();
            encoder->encode({Text(text)}, {}, never);
            CHECK(std::ranges::equal(encoder->ids.view(), expected));
        }
        Buffer<uint8_t> decoded;
        CHECK(engine.model().token_bytes().decode(expected, decoded) == expected.size());
        CHECK(std::ranges::equal(decoded.view(), text));
        return expected;
    }

    plain::Ranks ranks;
    plain::Pattern pattern;
    Engine engine;
};

std::deque<TrainedBpe> make_models() {
    std::mt19937 random(3);
    std::deque<TrainedBpe> models;
    for (const size_t atoms : {30U, 300U, 3000U}) {
        for (const Grammar& grammar : kGrammars) {
            models.emplace_back(to_bytes(awkward_text(random, atoms)), grammar);
        }
    }
    return models;
}

}  // namespace

void check_encoding(Bytes input) {
    static const std::deque<TrainedBpe> models = make_models();
    if (!input.empty()) models[input[0] % models.size()].check(input.subspan(1));
}

void check_vocabularies(Bytes text) {
    check_chars(text);
    check_words(text);
    const TrainedBpe model(text, kGrammars[text.size() % std::size(kGrammars)]);
    const std::vector<TokenId> expected = model.check(text);

    const Text twice[] = {Text(text), Text(text)};
    Interrupt never;
    const FlatIds flat = encode_batch(model.engine, {twice}, {}, {}, never);
    const TokenId* ids = flat.ids.as<TokenId>();
    CHECK(std::vector(ids, ids + flat.offsets[1]) == expected);
    CHECK(std::vector(ids + flat.offsets[1], ids + flat.offsets[2]) == expected);

    size_t covered = 0;
    for (const Range& chunk :
         chunk_text(model.engine, Text(text.data(), text.size(), Text::kLatin1), {},
                    {40, 3, text.size(), static_cast<Boundary>(text.size() % 4)}, never)) {
        CHECK(chunk.begin <= covered && covered < chunk.end);
        covered = chunk.end;
    }
    CHECK(covered == text.size());
}

}  // namespace tokmill
