"""Splitting by a pattern."""

from __future__ import annotations

from tokmill import _native
from tokmill._native import Behavior
from tokmill._tokenizer.stages.stage import PreTokenizer

BEHAVIORS = {
    "Isolated": Behavior.ISOLATED,
    "Removed": Behavior.REMOVED,
    "Contiguous": Behavior.CONTIGUOUS,
    "MergedWithPrevious": Behavior.MERGED_WITH_PREVIOUS,
    "MergedWithNext": Behavior.MERGED_WITH_NEXT,
}


class Split(PreTokenizer):
    """The settings are those of Hugging Face's Split."""

    pattern: str  # in tiktoken's syntax, wherever it came from
    behavior: str = "Isolated"
    invert: bool = False
    over_bytes: bool = False  # it follows ByteLevel, and so sees each byte as a character

    @classmethod
    def keeping(cls, pattern: str) -> Split:
        """Returns tiktoken's way: the matches are the pieces, and other text is dropped."""
        return cls(pattern=pattern, behavior="Removed", invert=True)

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        from tokmill._patterns.engine import compile_split
        from tokmill._tokenizer.alphabet import to_printable

        if self.behavior not in BEHAVIORS:
            raise ValueError(f"a split has no behavior {self.behavior!r}")
        byte_chars = list(map(ord, to_printable(bytes(range(256))))) if self.over_bytes else None
        return compile_split(self.pattern, BEHAVIORS[self.behavior], self.invert, byte_chars, mark)
