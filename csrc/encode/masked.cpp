#include "encode/masked.h"

#include "base/parallel.h"

namespace tokmill {
namespace {

constexpr size_t kTextsPerTask = 32;

// White space that an added token merely swallows does not make it part of a range.
TokenSpan own_text(TokenSpan span) {
    if (span.is_added && span.spaces.leading + span.spaces.trailing < span.end - span.begin) {
        span.begin += span.spaces.leading;
        span.end -= span.spaces.trailing;
    }
    return span;
}

void append_mask(const TextWithRanges& text, std::span<const TokenSpan> tokens,
                 std::vector<uint8_t>& mask) {
    auto range = text.loss_ranges.begin();
    for (const TokenSpan& token : tokens) {
        const TokenSpan span = own_text(token);
        while (range != text.loss_ranges.end() && range->second <= span.begin) ++range;
        mask.push_back(range != text.loss_ranges.end() && range->first < span.end ? 1 : 0);
    }
}

MaskedIds encode_some(const Engine& engine, std::span<const TextWithRanges> texts,
                      AddedTokens added, Interrupt& interrupt) {
    const Engine::Lease encoder(engine);
    MaskedIds result;
    Buffer<TokenSpan> tokens;
    for (const TextWithRanges& text : texts) {
        tokens.clear();
        added.exempt = text.exempt;
        encoder->encode(text.text, added, interrupt, tokens);
        append_mask(text, tokens.view(), result.mask);
        result.lengths.push_back(static_cast<int64_t>(tokens.size()));
    }
    const std::span<const TokenId> ids = encoder->ids.view();
    result.ids.assign(ids.begin(), ids.end());
    return result;
}

template <class Item>
void append(std::vector<Item>& all, const std::vector<Item>& more) {
    all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

MaskedIds encode_masked(const Engine& engine, std::span<const TextWithRanges> texts,
                        const AddedTokens& added, size_t threads, Interrupt& interrupt) {
    std::vector<MaskedIds> results((texts.size() + kTextsPerTask - 1) / kTextsPerTask);
    run_tasks(results.size(), engine.pipeline().usable_threads(threads), interrupt,
              [&](size_t /*thread*/, size_t task) {
                  const auto rest = texts.subspan(task * kTextsPerTask);
                  const auto some = rest.first(std::min(rest.size(), kTextsPerTask));
                  results[task] = encode_some(engine, some, added, interrupt);
              });
    MaskedIds all;
    for (const MaskedIds& result : results) {
        append(all.ids, result.ids);
        append(all.mask, result.mask);
        append(all.lengths, result.lengths);
    }
    return all;
}

}  // namespace tokmill
