"""A string in place of another, or of a pattern's matches."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer, UnmarkedNormalizer, checked_mark, unmarked


class Replace(Normalizer):
    old: str
    new: str

    def compile(self, mark: str) -> list[_native.Normalizer]:
        return [
            _native.Replace(unmarked(self.old, mark).encode(), unmarked(self.new, mark).encode())
        ]


class ReplacePattern(UnmarkedNormalizer):
    pattern: str  # in tiktoken's syntax, wherever it came from
    new: str

    def native(self) -> _native.Normalizer:
        from tokmill._patterns.engine import compile_finder

        return _native.ReplaceMatches(*compile_finder(self.pattern), self.new.encode())


class SpaceMark(Normalizer):
    """A mark in place of each space."""

    mark: str

    @property
    def new_mark(self) -> str:
        return checked_mark(self.mark)

    def compile(self, mark: str) -> list[_native.Normalizer]:
        return [_native.Replace(self.mark.encode(), b" ")]
