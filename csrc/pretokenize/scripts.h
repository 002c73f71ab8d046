// Hugging Face's UnicodeScripts: a piece starts where the script changes. Spaces go with what
// comes before them, and are dropped at a piece's start.
#pragma once

#include "pretokenize/pieces.h"
#include "unicode/tokenizers_chars.h"

namespace tokmill {

class ScriptSplit final : public PreTokenizer {
public:
    // `space_as` is the character that each space stands for.
    explicit ScriptSplit(char32_t space_as) : space_as_(space_as) {}

    void split(Pieces& pieces) const override {
        const Bytes text = pieces.text();
        uint8_t last = 0;
        for (size_t at = 0; at < text.size();) {
            const Char next = decode_utf8(text, at);
            const uint8_t script = script_of(next.code);
            if (pieces.starts().test(at)) last = 0;
            if (script != 0 && script != std::exchange(last, script)) pieces.starts().set(at);
            for (const size_t end = at + next.size; at < end; ++at) {
                if (last == 0) pieces.dropped().set(at);
            }
        }
    }

    Cut judge_cut(Neighbours& neighbours) const override {
        const uint8_t left = script_of(neighbours.left), right = script_of(neighbours.right);
        if (left == 0 || right == 0) return Cut::kUnsafe;
        return left == right ? Cut::kHarmless : Cut::kBoundary;
    }

private:
    uint8_t script_of(char32_t code) const {
        return tokenizers::script_of(code == ' ' ? space_as_ : code);
    }

    char32_t space_as_;
};

}  // namespace tokmill
