"""The two kinds of stage. Each is a record of its settings that compiles to its native form."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.record import Record


class Normalizer(Record):
    def compile(self) -> _native.Normalizer:
        raise NotImplementedError


class PreTokenizer(Record):
    keeps_whole = False  # true of a step that divides nothing

    def compile(self, is_first: bool) -> _native.PreTokenizer:
        """`is_first` says that no earlier step has divided the text."""
        raise NotImplementedError
