"""Splitting by a pattern that has no native grammar.

Each function here returns a finder, which takes a text and lists the start and end of each piece.
"""

from collections.abc import Callable
from itertools import chain, pairwise

from tokmill._vocab.regex_dialect import compile_regex


def matches(pattern: str) -> Callable[[str], list[int]]:
    """The pieces are the matches, and other text is dropped, as in tiktoken."""
    compiled = compile_regex(pattern)
    return lambda text: [edge for match in compiled.finditer(text) for edge in match.span()]


def isolating(patterns: list[str]) -> Callable[[str], list[int]]:
    """Each pattern in turn cuts every piece around its matches, as in Hugging Face tokenizers."""
    finders = [matches(pattern) for pattern in patterns]

    def find(text: str) -> list[int]:
        cuts = [0, len(text)]
        for finder in finders:
            found = (at + edge for at, end in pairwise(cuts) for edge in finder(text[at:end]))
            cuts = sorted({*cuts, *found})
        return list(chain.from_iterable(pairwise(cuts)))

    return find
