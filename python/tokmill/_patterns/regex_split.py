"""Splitting by a pattern that has no native grammar.

Each function here returns a finder, which takes a text and lists the start and end of each piece.
"""

from collections.abc import Callable
from itertools import chain, pairwise

from tokmill._patterns.regex_dialect import compile_regex


def matches(pattern: str) -> Callable[[str], list[int]]:
    """The pieces are the matches, and other text is dropped, as in tiktoken."""
    compiled = compile_regex(pattern)
    return lambda text: [edge for match in compiled.finditer(text) for edge in match.span()]


def isolating(pattern: str) -> Callable[[str], list[int]]:
    """The text is cut around the matches, and all is kept, as in Hugging Face tokenizers."""
    find_matches = matches(pattern)
    return lambda text: list(chain.from_iterable(pairwise([0, *find_matches(text), len(text)])))
