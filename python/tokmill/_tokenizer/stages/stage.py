"""The base classes of normalizers and pre-tokenizers, which together are called stages.

Some models write a space as a space symbol, such as U+2581. tokmill keeps it a real space, in
tokens and in text, so the stage that would write the symbol turns the symbol into a space instead.
Later stages are given that `space_symbol`, and treat each space as one. For earlier stages,
`space_symbol` is " ".
"""

from __future__ import annotations

from tokmill import _native
from tokmill._base.frozen import Frozen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Self

    from tokmill._base.checked_json import Json


class Stage(Frozen):
    """One step's settings, as a frozen value that compiles to the step's native form."""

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
    def new_space_symbol(self) -> str | None:
        """The symbol that this stage writes for each space, or None."""
        return None


class Normalizer(Stage):
    """A stage that rewrites text before it is split."""

    rewrites_added_tokens = True  # applies to added tokens that match normalized text

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        raise NotImplementedError


class PlainTextNormalizer(Normalizer):
    """A normalizer that may tell a space from the space symbol, so it needs plain text."""

    def native(self) -> _native.Normalizer:
        raise NotImplementedError

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        require_no_space_symbol(self, space_symbol)
        return [self.native()]


class PreTokenizer(Stage):
    """A stage that splits text into pieces."""

    @property
    def keeps_whole(self) -> bool:
        """Whether this step divides nothing."""
        return False

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        """Returns the native step. `is_first` says that no earlier step has divided the text."""
        raise NotImplementedError


def require_no_space_symbol(stage: Stage, space_symbol: str) -> None:
    if space_symbol != " ":
        raise ValueError(
            f"tokmill cannot run {type(stage).__name__} once spaces are {space_symbol!r}"
        )


def with_real_spaces(text: str, space_symbol: str) -> str:
    """Returns a stage's own text with a real space for each space symbol."""
    if space_symbol != " " and " " in text:
        raise ValueError(
            f"tokmill does not reproduce a normalizer that uses {text!r} "
            f"once spaces are {space_symbol!r}"
        )
    return text.replace(space_symbol, " ")


def checked_space_symbol(space_symbol: str) -> str:
    if len(space_symbol) != 1 or "\ud800" <= space_symbol <= "\udfff":
        raise ValueError(f"the symbol for a space must be one character, not {space_symbol!r}")
    return space_symbol
