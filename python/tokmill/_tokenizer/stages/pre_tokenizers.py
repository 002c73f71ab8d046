"""The pre-tokenizers, which split a text into pieces."""

from __future__ import annotations

from tokmill import _native
from tokmill._native import Behavior, Prefix
from tokmill._tokenizer.stages.stage import PreTokenizer, checked_mark, refuse_after_mark

# Splitting by a pattern.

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


# Hugging Face's Metaspace: a mark for each space, and perhaps one before the text.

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


# A space before each piece that lacks one, so that a first word is like any other.


class PrefixSpace(PreTokenizer):
    @property
    def keeps_whole(self) -> bool:
        return True

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        return _native.Metaspace(" ", _native.Prefix.EACH_PIECE, splits=False, is_first=is_first)


# Hugging Face's Punctuation: a split at each mark, by the older table that tokenizers has.


class Punctuation(PreTokenizer):
    behavior: str = "Isolated"
    over_bytes: bool = False

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        return Split(pattern=r"\p{tokenizers=punctuation}", **self.as_dict()).compile(
            is_first, mark
        )


# Splitting at white space, and where the script changes.


class WhitespaceSplit(PreTokenizer):
    file_type = "WhitespaceSplit"

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        refuse_after_mark(self, mark)
        return _native.WordSplit(isolates_punctuation=False)


class ScriptSplit(PreTokenizer):
    file_type = "UnicodeScripts"

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        return _native.ScriptSplit(space_as=mark)
