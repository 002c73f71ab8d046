"""Splitting by a pattern."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.stages.stage import PreTokenizer


class Split(PreTokenizer):
    """The settings are those of Hugging Face's Split."""

    pattern: str  # in tiktoken's syntax, wherever it came from
    behavior: str = "Isolated"
    invert: bool = False

    @classmethod
    def keeping(cls, pattern: str) -> Split:
        """Returns tiktoken's way: the matches are the pieces, and other text is dropped."""
        return cls(pattern=pattern, behavior="Removed", invert=True)

    def compile(self, is_first: bool) -> _native.PreTokenizer:
        from tokmill._patterns import regex_split

        finder = regex_split.isolating if self.behavior == "Isolated" else regex_split.matches
        return _native.PythonSplit(find_spans=finder(self.pattern))
