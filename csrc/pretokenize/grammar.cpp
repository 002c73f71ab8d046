#include "pretokenize/grammar.h"

#include "base/errors.h"
#include "pretokenize/grammars/families.h"

namespace tokmill {

GrammarSplit::GrammarSplit(Grammar grammar) : grammar_(grammar) {
    const bool is_cl100k = grammar.family == Grammar::kCl100k;
    const bool is_o200k = grammar.family == Grammar::kO200k;
    const bool fits = grammar.max_digits <= (grammar.family == Grammar::kGpt2 ? 1 : 3) &&
                      (is_cl100k || !(grammar.marks_in_words || grammar.whole_trailing_space)) &&
                      (is_o200k || !grammar.han_apart);
    if (!fits) throw InputError("this family of patterns has no such parameters");
}

void GrammarSplit::split(Pieces& pieces) const {
    const Bytes text = pieces.text();
    switch (grammar_.family) {
        case Grammar::kGpt2:
            return set_gpt2_starts(grammar_, text, pieces.masks(), pieces.starts());
        case Grammar::kCl100k:
            return set_cl100k_starts(grammar_, text, pieces.masks(), pieces.starts());
        case Grammar::kO200k:
            return set_o200k_starts(grammar_, text,
                                    pieces.masks(grammar_.han_apart ? kHan : kNoScript),
                                    pieces.starts());
        case Grammar::kDeepSeek:
            return set_deepseek_starts(grammar_, text, pieces.masks(kKanaOrCommonHan),
                                       pieces.starts());
    }
}

Cut GrammarSplit::judge_cut(Neighbours& neighbours) const {
    const bool is_safe = grammar_.family == Grammar::kDeepSeek ? is_deepseek_boundary(neighbours)
                                                               : is_boundary(grammar_, neighbours);
    return is_safe ? Cut::kBoundary : Cut::kUnsafe;
}

}  // namespace tokmill
