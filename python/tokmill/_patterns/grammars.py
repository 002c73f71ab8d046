"""The families of patterns with vector kernels, and the pattern that each choice stands for."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.frozen import Frozen
from tokmill._native import Family

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_BLANKS = r"\s+(?!\S)|\s+"
_DIGITS = [r"\p{N}+", r"\p{N}", r"\p{N}{1,2}", r"\p{N}{1,3}"]
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|" + _BLANKS

# As in DeepSeek's files, the line breaks are the characters themselves.
_DEEPSEEK_SCRIPTS = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
_DEEPSEEK_WORDS = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|" + _BLANKS
)


class Grammar(Frozen):
    """A pattern with a vector kernel: a family, and options. See csrc/pretokenize/grammar.h."""

    family: Family
    max_digits: int = 3
    contractions: bool = True
    marks_in_words: bool = False
    slash_in_tail: bool = False
    han_apart: bool = False
    whole_trailing_space: bool = False

    def compile(self) -> _native.GrammarSplit:
        return _native.GrammarSplit(**self.as_dict())

    def patterns(self) -> tuple[str, ...]:
        """Returns the chain of isolating splits, written so that every engine reads it alike."""
        digits = _DIGITS[self.max_digits]
        if self.family == Family.GPT2:
            return (digits, _GPT2) if self.max_digits else (_GPT2,)
        if self.family == Family.DEEPSEEK:
            return (digits, _DEEPSEEK_SCRIPTS, _DEEPSEEK_WORDS)
        words = self._cased_words() if self.family == Family.O200K else self._plain_words()
        marks = r"\p{M}" if self.marks_in_words else ""
        tail = r"[\r\n/]*" if self.slash_in_tail else r"[\r\n]*"
        punctuation = rf" ?[^\s\p{{L}}{marks}\p{{N}}]+{tail}"
        trailing_space = [r"\s+(?![\s\S])"] if self.whole_trailing_space else []
        return ("|".join([*words, digits, punctuation, *trailing_space, r"\s*[\r\n]+", _BLANKS]),)

    def _plain_words(self) -> list[str]:
        word = _PREFIX + (r"[\p{L}\p{M}]+" if self.marks_in_words else r"\p{L}+")
        return [_CONTRACTION, word] if self.contractions else [word]

    def _cased_words(self) -> list[str]:
        not_han = r"&&[^\p{Han}]" if self.han_apart else ""
        upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}" + not_han + "]"
        lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}" + not_han + "]"
        ending = _CONTRACTION + "?" if self.contractions else ""
        words = [f"{_PREFIX}{upper}*{lower}+{ending}", f"{_PREFIX}{upper}+{lower}*{ending}"]
        return [r"[\p{Han}]+", *words] if self.han_apart else words


def every_grammar() -> list[Grammar]:
    from itertools import product

    options = {
        Family.CL100K: ["contractions", "slash_in_tail", "marks_in_words", "whole_trailing_space"],
        Family.O200K: ["contractions", "slash_in_tail", "han_apart"],
        Family.DEEPSEEK: [],
    }
    grammars = [Grammar(family=Family.GPT2, max_digits=digits) for digits in (0, 1)]
    for (family, names), digits in product(options.items(), range(len(_DIGITS))):
        for values in product([False, True], repeat=len(names)):
            chosen = dict(zip(names, values, strict=True))
            grammars.append(Grammar(family=family, max_digits=digits, **chosen))
    return grammars
