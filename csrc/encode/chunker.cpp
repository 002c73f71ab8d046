#include "encode/chunker.h"

#include "base/errors.h"

namespace tokmill {
namespace {

[[noreturn]] void throw_too_small(size_t max_tokens, size_t at) {
    throw InputError("`max_tokens=" + std::to_string(max_tokens) +
                     "` is too small for the character at index " + std::to_string(at) +
                     "; raise it");
}

Boundary lesser(Boundary kind) { return static_cast<Boundary>(static_cast<uint8_t>(kind) - 1); }

// Finds where one chunk at a time starts or ends, by encoding a window of the text.
class Chunker {
public:
    Chunker(const Engine& engine, const AddedTokens& added, size_t max_tokens, Interrupt& interrupt)
        : encoder_(engine), added_(added), max_tokens_(max_tokens), interrupt_(interrupt) {}

    // The length of the first chunk of `text`, or 0 if not even one character fits.
    size_t first_chunk(const Text& text) {
        const Text window = encode_enough(
            text, [&](size_t length) { return text.slice(0, text.char_start(length)); });
        if (spans_.size() <= max_tokens_) return window.length();

        // A prefix can encode differently than it did as part of the whole, so each is checked.
        size_t token = max_tokens_;
        while (token > 0 && !fits(window.slice(0, spans_[token].begin))) --token;
        size_t end = token > 0 ? spans_[token].begin : 0;
        for (++token; token <= spans_.size(); ++token) {
            const size_t next = token < spans_.size() ? spans_[token].begin : window.length();
            if (next == end) continue;
            if (!fits(window.slice(0, next))) break;
            end = next;
        }
        // A token that begins inside the next character, or spans several, may hide a shorter fit.
        if (end == 0 && fits(window.slice(0, window.char_at(0).size))) end = window.char_at(0).size;
        return end;
    }

    // The length of the last chunk, likewise.
    size_t last_chunk(const Text& text) {
        const Text window = encode_enough(text, [&](size_t length) {
            const size_t begin = text.length() - std::min(length, text.length());
            return text.slice(text.char_start(begin), text.length());
        });
        if (spans_.size() <= max_tokens_) return window.length();

        const auto fits_from = [&](size_t at) { return fits(window.slice(at, window.length())); };
        size_t token = spans_.size() - max_tokens_;
        while (token < spans_.size() && !fits_from(spans_[token].begin)) ++token;
        size_t begin = token < spans_.size() ? spans_[token].begin : window.length();
        for (; token > 0 && fits_from(spans_[token - 1].begin); --token) {
            begin = spans_[token - 1].begin;
        }
        const size_t last_char = window.char_start(window.length() - 1);
        return window.length() - (begin > last_char && fits_from(last_char) ? last_char : begin);
    }

    // After first_chunk(): the best place to end it, above `least` and up to `most`.
    size_t preferred_end(const Text& text, size_t least, size_t most, Boundary preferred) {
        if (most == text.length()) return most;
        for (Boundary kind = preferred; kind != Boundary::kNone; kind = lesser(kind)) {
            for (size_t at = most; at > least; at -= text.char_before(at).size) {
                if (is_boundary(text, at, kind) && (at == most || fits(text.slice(0, at))))
                    return at;
            }
        }
        return most;
    }

    // Where the chunk after one of this length starts. It is never 0, so the walk moves on.
    size_t next_start(const Text& text, size_t length, const ChunkOptions& options) const {
        const auto end = std::ranges::lower_bound(spans_, length, {}, &TokenSpan::begin);
        const auto first = std::ranges::upper_bound(spans_.begin(), end, 0U, {}, &TokenSpan::begin);
        if (options.overlap == 0 || first == end) return length;
        const size_t earliest =
            (end - std::min(end - first, static_cast<ptrdiff_t>(options.overlap)))->begin;
        for (Boundary kind = options.preferred; kind != Boundary::kNone; kind = lesser(kind)) {
            for (size_t at = earliest; at < length; at += text.char_at(at).size) {
                if (is_boundary(text, at, kind)) return at;
            }
        }
        return earliest;
    }

    // Where the second token starts, or else the second character.
    size_t second_start(const Text& text) const {
        const auto second = std::ranges::upper_bound(spans_, 0U, {}, &TokenSpan::begin);
        return second == spans_.end() ? text.char_at(0).size : second->begin;
    }

private:
    // Encodes a window that is the whole text, or that has tokens to spare: those near its edge
    // might differ if it were longer.
    template <class WindowOf>
    Text encode_enough(const Text& text, WindowOf window_of) {
        constexpr size_t kSpareTokens = 32, kUsualTokenLength = 5;
        const size_t wanted = std::min(max_tokens_, text.length()) + kSpareTokens;
        const size_t first_length = last_window_ > 0 ? last_window_ : wanted * kUsualTokenLength;
        for (size_t length = first_length;; length *= 2) {
            const Text window = window_of(length);
            found_spans_.clear();
            encoder_->ids.clear();
            encoder_->encode(window, added_, interrupt_, found_spans_);
            spans_ = found_spans_.view();
            if (window.length() == text.length()) return window;
            if (spans_.size() < wanted) continue;
            last_window_ = size_t{spans_[wanted - 1].end} * 5 / 4 + kSpareTokens;
            return window;
        }
    }

    bool fits(const Text& text) {
        encoder_->ids.clear();
        encoder_->encode({text}, added_, interrupt_);
        return encoder_->ids.size() <= max_tokens_;
    }

    bool is_boundary(const Text& text, size_t at, Boundary kind) const {
        if (boundary_at(text, at) < kind) return false;
        const auto token = std::ranges::upper_bound(spans_, at, {}, &TokenSpan::end);
        return token == spans_.end() || !token->is_added || token->begin >= at;
    }

    Engine::Lease encoder_;
    const AddedTokens& added_;
    size_t max_tokens_;
    Interrupt& interrupt_;
    Buffer<TokenSpan> found_spans_;
    std::span<const TokenSpan> spans_;
    size_t last_window_ = 0;  // with room to spare, what the last chunk needed
};

}  // namespace

std::vector<Range> chunk_text(const Engine& engine, const Text& text, const AddedTokens& added,
                              const ChunkOptions& options, Interrupt& interrupt) {
    Chunker chunker(engine, added, options.max_tokens, interrupt);
    std::vector<Range> chunks;
    size_t begin = 0, covered = 0;
    while (covered < text.length() && chunks.size() < options.max_chunks) {
        interrupt.check();
        const Text rest = text.slice(begin, text.length());
        const size_t most = chunker.first_chunk(rest);
        if (begin + most > covered) {
            const size_t length =
                chunker.preferred_end(rest, covered - begin, most, options.preferred);
            covered = begin + length;
            chunks.push_back({begin, covered});
            begin += chunker.next_start(rest, length, options);
        } else if (begin < covered) {
            // The overlap leaves no room for anything new.
            begin = std::min(covered, begin + chunker.second_start(rest));
        } else {
            throw_too_small(options.max_tokens, begin);
        }
    }
    return chunks;
}

size_t start_of_last_chunk(const Engine& engine, const Text& text, const AddedTokens& added,
                           size_t max_tokens, Interrupt& interrupt) {
    const size_t length = Chunker(engine, added, max_tokens, interrupt).last_chunk(text);
    if (length == 0 && text.length() > 0) {
        throw_too_small(max_tokens, text.char_start(text.length() - 1));
    }
    return text.length() - length;
}

}  // namespace tokmill
