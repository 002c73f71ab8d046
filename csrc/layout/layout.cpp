#include "layout/layout.h"

#include <array>

#include "base/errors.h"

namespace tokmill {
namespace {

using Encodings = std::vector<Encoding>;

// As in tokenizers, a `max_length` below the number of special tokens wraps round, and cuts
// nothing.
size_t room_for_texts(const Truncation& truncation, const Processors& processors, bool is_pair,
                      bool adds_special_tokens) {
    return truncation.max_length -
           (adds_special_tokens ? count_special_tokens(processors, is_pair) : 0);
}

// Returns how many tokens each text may keep.
std::array<size_t, 2> share_room(const Encodings& texts, size_t room,
                                 Truncation::Strategy strategy) {
    const bool is_pair = texts.size() == 2;
    std::array<size_t, 2> sizes{texts[0].size(), is_pair ? texts[1].size() : 0};
    if (room == 0) return {0, 0};
    if (sizes[0] + sizes[1] <= room) return sizes;
    if (strategy == Truncation::kLongestFirst) {
        if (!is_pair) return {room, 0};
        // The shorter has up to half, rounded down. Of equals, the first counts as the shorter.
        const size_t shorter = std::min({sizes[0], sizes[1], room / 2});
        if (sizes[0] <= sizes[1]) return {shorter, room - shorter};
        return {room - shorter, shorter};
    }
    if (strategy == Truncation::kOnlySecond && !is_pair)
        throw TruncationError("Truncation error: Second sequence not provided");
    const size_t excess = sizes[0] + sizes[1] - room;
    size_t& cut = sizes[strategy == Truncation::kOnlyFirst ? 0 : 1];
    if (cut <= excess) {
        throw TruncationError(
            "Truncation error: Sequence to truncate too short to respect the provided max_length");
    }
    cut -= excess;
    return sizes;
}

template <class Change>
void for_each_row(Encoding& encoding, Change change) {
    change(encoding);
    for (Encoding& row : encoding.overflowing) change(row);
}

void trim_spans(Encoding& row, bool spares_first_space) {
    bool is_first = true;
    for (Run& run : row.runs) {
        const auto first = is_first ? std::optional(run.first) : std::nullopt;
        run.tokens = trimmed(std::move(run.tokens), first, spares_first_space);
        is_first &= run.size == 0;
    }
}

// BERT and RoBERTa put their tokens around each row of each text.
void enclose(Encoding& text, size_t number, const Processor& processor) {
    const bool is_bert = processor.kind == Processor::kBert;
    const uint32_t type_id = is_bert && number > 0 ? 1 : 0;
    const auto special = [&](const SharedTokens& token) {
        return Run{.tokens = token, .size = 1, .type_id = type_id, .is_special = true};
    };
    for (Encoding& row : text.overflowing) row.overflowing.clear();
    for_each_row(text, [&](Encoding& row) {
        for (Run& run : row.runs) {
            run.is_special = false;
            run.is_attended = true;
        }
        if (!is_bert) row.set_type(0);
        const size_t size = row.size(), start = is_bert && number > 0 ? 0 : 1;
        if (start > 0) {
            row.runs.insert(row.runs.begin(),
                            special(number == 0 ? processor.opening : processor.closing));
        }
        row.runs.push_back(special(processor.closing));
        row.sequences = {{std::min<size_t>(number, 1), {start, start + size}}};
    });
}

Encodings fill_template(const Processor& processor, Encodings& texts, bool adds_special_tokens) {
    if (texts.size() > 2) throw InputError("a template follows another");
    const std::vector<Slot>& slots = texts.size() == 2 ? processor.pair : processor.single;
    Encodings encodings;
    encodings.reserve(slots.size());
    for (const Slot& slot : slots) {
        if (slot.special) {
            if (adds_special_tokens)
                encodings.push_back(Encoding::of(slot.special, slot.type_id, /*is_special=*/true));
            continue;
        }
        if (slot.text >= texts.size()) throw InputError("the template for one text has a second");
        Encoding& text = encodings.emplace_back(texts[slot.text]);
        text.set_type(slot.type_id);
        text.set_sequence(slot.text);
    }
    return encodings;
}

void process(const Processor& processor, Encodings& encodings, bool adds_special_tokens) {
    if (processor.kind == Processor::kTemplate) {
        encodings = fill_template(processor, encodings, adds_special_tokens);
        return;
    }
    for (size_t number = 0; number < encodings.size(); ++number) {
        Encoding& encoding = encodings[number];
        if (processor.trims_offsets)
            for_each_row(encoding,
                         [&](Encoding& row) { trim_spans(row, processor.spares_first_space); });
        if (processor.kind == Processor::kByteLevel) {
            encoding.set_sequence(number);
            continue;
        }
        if (processor.kind == Processor::kRoberta) encoding.set_type(0);
        if (adds_special_tokens) enclose(encoding, number, processor);
    }
}

}  // namespace

size_t count_special_tokens(const Processors& processors, bool is_pair) {
    if (!processors) return 0;
    size_t count = 0;
    for (const Processor& processor : *processors) {
        if (processor.kind == Processor::kBert) count += is_pair ? 3 : 2;
        if (processor.kind == Processor::kRoberta) count += is_pair ? 4 : 2;
        for (const Slot& slot : is_pair ? processor.pair : processor.single)
            count += slot.special ? slot.special->ids().size() : 0;
    }
    return count;
}

Encoding Layout::join(Encoding first, std::optional<Encoding> second, bool adds_special_tokens,
                      bool keeps_overflow) const {
    Encodings encodings;
    encodings.push_back(std::move(first));
    if (second) encodings.push_back(std::move(*second));
    if (truncation) {
        const size_t room =
            room_for_texts(*truncation, processors, encodings.size() == 2, adds_special_tokens);
        const std::array<size_t, 2> sizes = share_room(encodings, room, truncation->strategy);
        for (size_t i = 0; i < encodings.size(); ++i)
            encodings[i].truncate(sizes[i], truncation->stride, truncation->side, keeps_overflow);
    }
    if (!processors && encodings.size() == 1) return std::move(encodings[0]);

    for (uint32_t number = 0; number < encodings.size(); ++number) {
        encodings[number].set_sequence(number);
        if (!processors) continue;
        for (Encoding& row : encodings[number].overflowing) row.set_sequence(number);
        encodings[number].set_type(number);
    }
    if (processors) {
        for (const Processor& processor : *processors)
            process(processor, encodings, adds_special_tokens);
    }
    Encoding joined;
    joined.runs.reserve(encodings.size() + 1);
    for (const Encoding& encoding : encodings) joined.append(encoding);
    return joined;
}

void Layout::pad(Encoding& encoding, size_t longest) const {
    if (!padding) return;
    const size_t length = padding->length.value_or(longest);
    const size_t excess = padding->multiple > 0 ? length % padding->multiple : 0;
    encoding.pad(excess > 0 ? length - excess + padding->multiple : length, padding->pad_with);
}

// The result is one more than there is room for, so that the text is still seen to be too long.
std::optional<size_t> Layout::tokens_needed(bool adds_special_tokens) const {
    if (!truncation || truncation->side == Side::kLeft) return std::nullopt;
    const size_t room = room_for_texts(*truncation, processors, false, adds_special_tokens);
    return room < kNoToken ? std::optional(room + 1) : std::nullopt;
}

}  // namespace tokmill
