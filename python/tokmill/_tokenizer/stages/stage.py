"""The two kinds of stage. Each is a record of its settings that compiles to its native form.

Some models write a space as a mark, such as U+2581. We keep it a space, in tokens and in text, so
the stage that would put marks in takes them out. The stages after it are told of that `mark`: to
them, each space is one. Before that stage, the mark is " ".
"""

from __future__ import annotations

from tokmill import _native
from tokmill._base.record import Record


class Stage(Record):
    @property
    def new_mark(self) -> str | None:
        """The mark that this stage writes for each space, if it does."""
        return None


class Normalizer(Stage):
    rewrites_added_tokens = True  # those that are looked for after it

    def compile(self, mark: str) -> list[_native.Normalizer]:
        raise NotImplementedError


class PreTokenizer(Stage):
    @property
    def keeps_whole(self) -> bool:
        """Whether this step divides nothing."""
        return False

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        """`is_first` says that no earlier step has divided the text."""
        raise NotImplementedError


def unmarked(text: str, mark: str) -> str:
    """Returns a stage's own text as we keep it."""
    if mark != " " and " " in text:
        raise ValueError(
            f"tokmill does not reproduce a normalizer that uses {text!r} once spaces are {mark!r}"
        )
    return text.replace(mark, " ")


def checked_mark(mark: str) -> str:
    if len(mark) != 1 or "\ud800" <= mark <= "\udfff":
        raise ValueError(f"the mark for a space must be one character, not {mark!r}")
    return mark
