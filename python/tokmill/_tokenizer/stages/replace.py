"""One string in place of another."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer, checked_mark, unmarked


class Replace(Normalizer):
    old: str
    new: str

    def compile(self, mark: str) -> list[_native.Normalizer]:
        return [
            _native.Replace(unmarked(self.old, mark).encode(), unmarked(self.new, mark).encode())
        ]


class SpaceMark(Normalizer):
    """A mark in place of each space."""

    mark: str

    @property
    def new_mark(self) -> str:
        return checked_mark(self.mark)

    def compile(self, mark: str) -> list[_native.Normalizer]:
        return [_native.Replace(self.mark.encode(), b" ")]
