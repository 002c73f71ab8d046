"""The two kinds of stage. Each is a record of its settings that compiles to its native form.

Some models write a space as a mark, such as U+2581. We keep it a space, in tokens and in text, so
the stage that would put marks in takes them out. The stages after it are told of that `mark`: to
them, each space is one. Before that stage, the mark is " ".
"""

from __future__ import annotations

from tokmill import _native
from tokmill._base.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Self

    from tokmill._base.checked_json import Json


class Stage(Frozen):
    # If a tokenizer.json holds it as plain settings: its type there, and each key with its field.
    file_type = ""
    file_keys = tuple[tuple[str, str], ...]()

    @classmethod
    def read(cls, step: Json) -> Self:
        from tokmill._base.checked_json import required

        return cls(
            **{field: required(step, key, cls.kind_of(field)) for key, field in cls.file_keys}
        )

    @classmethod
    def kind_of(cls, field: str) -> type:
        return {"bool": bool, "str": str}[cls.fields[field]]

    def write(self) -> Json:
        if not self.file_type:
            raise ValueError(f"a tokenizer.json has no place for {type(self).__name__}")
        return {"type": self.file_type, **{key: getattr(self, f) for key, f in self.file_keys}}

    @property
    def new_mark(self) -> str | None:
        """The mark that this stage writes for each space, if it does."""
        return None


class Normalizer(Stage):
    rewrites_added_tokens = True  # those that are looked for after it

    def compile(self, mark: str) -> list[_native.Normalizer]:
        raise NotImplementedError


class UnmarkedNormalizer(Normalizer):
    """One that might treat a space otherwise than a mark, and so must come before any."""

    def native(self) -> _native.Normalizer:
        raise NotImplementedError

    def compile(self, mark: str) -> list[_native.Normalizer]:
        refuse_after_mark(self, mark)
        return [self.native()]


class PreTokenizer(Stage):
    @property
    def keeps_whole(self) -> bool:
        """Whether this step divides nothing."""
        return False

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        """`is_first` says that no earlier step has divided the text."""
        raise NotImplementedError


def refuse_after_mark(stage: Stage, mark: str) -> None:
    if mark != " ":
        raise ValueError(f"tokmill cannot run {type(stage).__name__} once spaces are {mark!r}")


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
