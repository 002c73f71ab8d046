"""Hugging Face's Metaspace: a mark for each space, and perhaps one before the text."""

from __future__ import annotations

from tokmill import _native
from tokmill._native import Prefix
from tokmill._tokenizer.stages.stage import PreTokenizer, checked_mark

_SCHEMES = {
    "always": Prefix.EACH_PIECE,
    "first": Prefix.FIRST_OF_DOCUMENT,
    "never": Prefix.NO_PIECE,
}


class Metaspace(PreTokenizer):
    mark: str
    prepend_scheme: str
    split: bool  # a piece starts at each mark

    @property
    def new_mark(self) -> str:
        return checked_mark(self.mark)

    @property
    def keeps_whole(self) -> bool:
        return not self.split

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        if self.prepend_scheme not in _SCHEMES:
            raise ValueError(f"Metaspace has no prepend_scheme {self.prepend_scheme!r}")
        return _native.Metaspace(self.mark, _SCHEMES[self.prepend_scheme], self.split, is_first)
