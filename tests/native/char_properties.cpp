// The properties of models over characters, and of the file that they come in.
#include <map>
#include <random>

#include "encode/batch.h"
#include "normalize/prepend.h"
#include "normalize/replace.h"
#include "normalize/sentencepiece.h"
#include "pretokenize/metaspace.h"
#include "properties.h"
#include "vocab/tokenizer_json.h"

namespace tokmill {
namespace {

using Vocabulary = std::map<std::string, TokenId>;

constexpr TokenId kUnknown = 256;  // the byte tokens come before it, and the others after

std::vector<std::string> chars_of(Bytes text) {
    std::vector<std::string> chars;
    for (size_t at = 0; at < text.size(); at += chars.back().size()) {
        chars.emplace_back(to_chars(text.subspan(at, decode_utf8(text, at).size)));
    }
    return chars;
}

// Joins the neighbours that come first by priority, leftmost among equals, until none do.
std::vector<std::string> merge_plainly(Bytes text, const Vocabulary& vocabulary,
                                       const MergeRules& rules) {
    std::vector<std::string> parts = chars_of(text);
    while (true) {
        size_t best = parts.size();
        uint32_t lowest = ~uint32_t{0};
        for (size_t i = 0; i + 1 < parts.size(); ++i) {
            const auto found = vocabulary.find(parts[i] + parts[i + 1]);
            if (found == vocabulary.end() || rules.priorities[found->second] >= lowest) continue;
            best = i;
            lowest = rules.priorities[found->second];
        }
        if (best == parts.size()) return parts;
        parts[best] += parts[best + 1];
        parts.erase(parts.begin() + static_cast<ptrdiff_t>(best) + 1);
    }
}

std::vector<TokenId> encode_plainly(Bytes text, const Vocabulary& vocabulary,
                                    const MergeRules& rules) {
    std::vector<TokenId> ids;
    for (const std::string& part : merge_plainly(text, vocabulary, rules)) {
        if (vocabulary.contains(part)) {
            ids.push_back(vocabulary.at(part));
        } else if (!rules.fallback.byte_ids.empty()) {
            for (const uint8_t byte : to_bytes(part)) ids.push_back(byte);
        } else if (ids.empty() || ids.back() != kUnknown) {
            ids.push_back(kUnknown);
        }
    }
    return ids;
}

Vocabulary vocabulary_from(Bytes text, std::mt19937& random) {
    const std::vector<std::string> chars = chars_of(text);
    Vocabulary vocabulary{{"a", kUnknown + 1}};
    for (size_t i = 0; i < chars.size(); ++i) {
        std::string token;
        for (size_t at = random() % chars.size(), left = 1 + random() % 4;
             left > 0 && at < chars.size(); --left) {
            token += chars[at++];
        }
        if (valid_utf8_prefix(to_bytes(token)) < token.size()) continue;
        vocabulary.try_emplace(token, kUnknown + 1 + vocabulary.size());
    }
    return vocabulary;
}

Pipeline pipeline_for(size_t choice) {
    const auto symbols_to_spaces = std::make_shared<Replace>("\u2581", " ");
    const SentencePieceRules::Options squeezing{{"a  b"}, true, true};
    const Metaspace::Options first{U'\u2581', Metaspace::kFirstOfDocument, false, true};
    switch (choice % 4) {
        case 0:
            return {{symbols_to_spaces}, {}};
        case 1:
            return {{std::make_shared<Prepend>("\u2581"), symbols_to_spaces}, {}};
        case 2:
            return {{std::make_shared<SentencePieceRules>(Bytes(), squeezing),
                     std::make_shared<TrimEnd>(), symbols_to_spaces},
                    {}};
        default:
            return {{}, {std::make_shared<Metaspace>(first)}};
    }
}

std::string rewritten(const Pipeline& pipeline, Bytes text) {
    if (text.empty()) return {};
    Pieces pieces;
    pieces.reset(pipeline.normalize(pieces.versions.load(Text(text), /*keeps_alignments=*/true), {},
                                    pieces.versions));
    pipeline.pre_tokenize(pieces);
    return std::string(to_chars(pieces.text()));
}

}  // namespace

void check_chars(Bytes text) {
    text = text.first(std::min<size_t>(text.size(), 300));  // the plain way is quadratic
    std::mt19937 random(static_cast<uint32_t>(text.size()));
    const Pipeline pipeline = pipeline_for(random());
    const std::string seen = rewritten(pipeline, text);
    const Vocabulary vocabulary = vocabulary_from(to_bytes(seen), random);

    MergeRules rules;
    rules.whole_pieces = false;
    rules.over_chars = true;
    rules.fallback = {{}, kUnknown, true};
    TokenList tokens, others;
    for (const auto& [token, id] : vocabulary) tokens.add(to_bytes(token), id);
    const bool has_bytes = random() % 2 == 0;
    for (TokenId id = 0; id <= kUnknown; ++id) {
        others.add(to_bytes(std::string(1, static_cast<char>(id))), id);
        if (has_bytes && id < kUnknown) rules.fallback.byte_ids.push_back(id);
    }
    rules.priorities.resize(kUnknown + 1 + vocabulary.size());
    const uint32_t different_priorities = 1U << random() % 12;
    for (uint32_t& priority : rules.priorities) priority = random() % different_priorities;
    const std::vector<TokenId> expected = encode_plainly(to_bytes(seen), vocabulary, rules);

    const Engine engine(tokens, others, rules, pipeline);
    const Engine::Lease encoder(engine);
    const AddedTokens none;
    Interrupt never;
    Buffer<TokenSpan> spans;
    encoder->encode(Text(text), none, never, spans);
    CHECK(std::ranges::equal(encoder->ids.view(), expected) && spans.size() == expected.size());
    for (const TokenSpan& span : spans.view())
        CHECK(span.begin < span.end && span.end <= text.size());

    const size_t cut = CutFinder(engine.pipeline(), none, never).next(Text(text), text.size() / 2);
    encoder->ids.clear();
    encoder->encode({Text(text.first(cut))}, none, never);
    encoder->encode({Text(text.subspan(cut)), cut == 0}, none, never);
    CHECK(std::ranges::equal(encoder->ids.view(), expected));

    Buffer<uint8_t> out;
    CHECK(!has_bytes || to_chars(engine.decoder().decode(encoder->ids, {}, out, never)) == seen);
}

void check_char_map(Bytes data) {
    std::shared_ptr<const SentencePieceRules> rules;
    try {
        rules =
            std::make_shared<SentencePieceRules>(data, SentencePieceRules::Options{{}, true, true});
    } catch (const InputError&) {
        return;
    }
    const Bytes text = data.last(std::min<size_t>(data.size(), 64));
    CHECK(rewritten({{rules}, {}}, text).size() <= text.size() * rules->growth());
    check_precompiled(data, text);
}

void check_tokenizer_json(Bytes file) {
    const std::optional<TokenizerJson> found = read_tokenizer_json(file);
    if (!found) return;
    CHECK(!read_tokenizer_json(to_bytes(found->rest)));
    for (const bool is_byte_level : {false, true}) {
        const NamedTokens::ByteVocabulary vocabulary =
            found->names.to_byte_vocabulary({is_byte_level, U'\u2581'}, {});
        CHECK(vocabulary.tokens.size() + vocabulary.inert.size() == found->names.size());
    }
}

}  // namespace tokmill
