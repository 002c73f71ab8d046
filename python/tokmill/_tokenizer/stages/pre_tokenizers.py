"""The pre-tokenizers, which split a text into pieces."""

from __future__ import annotations

from tokmill import _native
from tokmill._native import Behavior, Prefix
from tokmill._tokenizer.stages.stage import (
    PreTokenizer,
    checked_space_symbol,
    require_no_space_symbol,
)

BEHAVIORS = {
    "Isolated": Behavior.ISOLATED,
    "Removed": Behavior.REMOVED,
    "Contiguous": Behavior.CONTIGUOUS,
    "MergedWithPrevious": Behavior.MERGED_WITH_PREVIOUS,
    "MergedWithNext": Behavior.MERGED_WITH_NEXT,
}


_SCHEMES = {
    "always": Prefix.EACH_PIECE,
    "first": Prefix.FIRST_OF_DOCUMENT,
    "never": Prefix.NO_PIECE,
}


class Split(PreTokenizer):
    """Splits by a regex, with the settings of Hugging Face's Split."""

    pattern: str  # in tiktoken's syntax, wherever it came from
    behavior: str = "Isolated"
    invert: bool = False
    over_bytes: bool = False  # it follows ByteLevel, and so sees each byte as a character

    @classmethod
    def keeping(cls, pattern: str) -> Split:
        """Returns tiktoken's split: the matches are the pieces, and other text is dropped."""
        return cls(pattern=pattern, behavior="Removed", invert=True)

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        from tokmill._patterns.engine import compile_split
        from tokmill._tokenizer.alphabet import to_printable

        if self.behavior not in BEHAVIORS:
            raise ValueError(f"a split has no behavior {self.behavior!r}")
        byte_chars = list(map(ord, to_printable(bytes(range(256))))) if self.over_bytes else None
        return compile_split(
            self.pattern, BEHAVIORS[self.behavior], self.invert, byte_chars, space_symbol
        )


class Metaspace(PreTokenizer):
    """Hugging Face's Metaspace: writes a symbol for each space, and perhaps one before the text."""

    space_symbol: str
    prepend_scheme: str
    split: bool  # a piece starts at each space symbol

    @property
    def new_space_symbol(self) -> str:
        return checked_space_symbol(self.space_symbol)

    @property
    def keeps_whole(self) -> bool:
        return not self.split

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        if self.prepend_scheme not in _SCHEMES:
            raise ValueError(f"Metaspace has no prepend_scheme {self.prepend_scheme!r}")
        return _native.Metaspace(
            self.space_symbol, _SCHEMES[self.prepend_scheme], self.split, is_first
        )


class PrefixSpace(PreTokenizer):
    """Puts a space before each piece that has none, so that a first word is like any other."""

    @property
    def keeps_whole(self) -> bool:
        return True

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        return _native.Metaspace(" ", _native.Prefix.EACH_PIECE, splits=False, is_first=is_first)


class Punctuation(PreTokenizer):
    """Splits at each punctuation character, by the older Unicode table that tokenizers has."""

    behavior: str = "Isolated"
    over_bytes: bool = False

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        split = Split(pattern=r"\p{tokenizers=punctuation}", **self.as_dict())
        return split.compile(is_first, space_symbol)


class WhitespaceSplit(PreTokenizer):
    """Splits at white space, and drops it."""

    file_type = "WhitespaceSplit"

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        require_no_space_symbol(self, space_symbol)
        return _native.WordSplit(isolates_punctuation=False)


class ScriptSplit(PreTokenizer):
    """Splits where the Unicode script changes."""

    file_type = "UnicodeScripts"

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        return _native.ScriptSplit(space_as=space_symbol)
