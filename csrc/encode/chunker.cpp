#include "encode/chunker.h"

#include "base/errors.h"

namespace tokmill {
namespace {

class Chunker {
public:
    Chunker(const Engine& engine, const AddedTokens& added, size_t max_tokens, Interrupt& interrupt)
        : encoder_(engine), added_(added), max_tokens_(max_tokens), interrupt_(interrupt) {}

    // The length of the first chunk of `text`, or 0 if not even one character fits.
    size_t first_chunk(const Text& text) {
        const Text window = encode_enough(text);
        if (starts_.size() <= max_tokens_) return window.length();

        // A prefix can encode otherwise than it did as part of the whole, so each is checked.
        size_t token = max_tokens_;
        while (token > 0 && !fits(window, starts_[token])) --token;
        size_t end = token > 0 ? starts_[token] : 0;
        for (++token; token <= starts_.size(); ++token) {
            const size_t next = token < starts_.size() ? starts_[token] : window.length();
            if (next == end) continue;
            if (!fits(window, next)) break;
            end = next;
        }
        // A token that begins inside the next character, or spans several, may hide a shorter fit.
        if (end == 0 && fits(window, window.char_at(0).size)) end = window.char_at(0).size;
        return end;
    }

    // Where the chunk after one of this length starts. It is never 0, so the walk moves on.
    size_t next_start(size_t length, size_t overlap) const {
        if (overlap == 0) return length;
        const auto end = std::ranges::lower_bound(starts_, length);
        const auto first = std::upper_bound(starts_.begin(), end, size_t{0});
        if (first == end) return length;
        return *(end - std::min(end - first, static_cast<ptrdiff_t>(overlap)));
    }

private:
    // Encodes a prefix that is the whole text, or that has tokens to spare: those near its end
    // might be others if it went on.
    Text encode_enough(const Text& text) {
        constexpr size_t kSpareTokens = 32, kUsualTokenLength = 5;
        const size_t wanted = std::min(max_tokens_, text.length()) + kSpareTokens;
        for (size_t length = wanted * kUsualTokenLength;; length *= 2) {
            const Text window = text.slice(0, text.char_start(length));
            starts_.clear();
            encoder_->ids.clear();
            encoder_->encode(window, added_, interrupt_, starts_);
            if (window.length() == text.length() || starts_.size() >= max_tokens_ + kSpareTokens) {
                return window;
            }
        }
    }

    bool fits(const Text& text, size_t length) {
        encoder_->ids.clear();
        encoder_->encode({text.slice(0, length)}, added_, interrupt_);
        return encoder_->ids.size() <= max_tokens_;
    }

    Engine::Lease encoder_;
    const AddedTokens& added_;
    size_t max_tokens_;
    Interrupt& interrupt_;
    std::vector<size_t> starts_;
};

}  // namespace

std::vector<Range> chunk_text(const Engine& engine, const Text& text, const AddedTokens& added,
                              size_t max_tokens, size_t overlap, size_t max_chunks,
                              Interrupt& interrupt) {
    Chunker chunker(engine, added, max_tokens, interrupt);
    std::vector<Range> chunks;
    size_t begin = 0, covered = 0;
    while (covered < text.length() && chunks.size() < max_chunks) {
        interrupt.check();
        const size_t length = chunker.first_chunk(text.slice(begin, text.length()));
        if (begin + length > covered) {
            covered = begin + length;
            chunks.push_back({begin, covered});
            begin += chunker.next_start(length, overlap);
        } else if (begin < covered) {
            begin += text.char_at(begin).size;  // the overlap leaves no room for anything new
        } else {
            throw InputError("`max_tokens=" + std::to_string(max_tokens) +
                             "` is too small for the character at index " + std::to_string(begin) +
                             "; raise it");
        }
    }
    return chunks;
}

}  // namespace tokmill
