"""The normalizers, which rewrite a text before it is split."""

from __future__ import annotations

from binascii import a2b_base64

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer, UnmarkedNormalizer, checked_mark, unmarked

# The small normalizers of tokenizers, which change or drop single characters.


class Lowercase(UnmarkedNormalizer):
    file_type = "Lowercase"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.lowercase()


class StripAccents(UnmarkedNormalizer):
    """Drops combining marks. It comes after NFD or NFKD, which set them free."""

    file_type = "StripAccents"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.strip_accents()


class Nmt(UnmarkedNormalizer):
    """Drops control characters, and makes spaces of some invisible ones."""

    file_type = "Nmt"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.nmt()


class PrintableBytes(UnmarkedNormalizer):
    """Writes each byte as a character of GPT-2's alphabet."""

    file_type = "ByteLevel"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.printable_bytes()


class Strip(UnmarkedNormalizer):
    """Drops the white space at either end of each stretch between added tokens."""

    left: bool
    right: bool

    file_type = "Strip"
    file_keys = (("strip_left", "left"), ("strip_right", "right"))

    def native(self) -> _native.Normalizer:
        return _native.StripSpace(self.left, self.right)


# Unicode's four normalization forms.


class Nfc(Normalizer):
    file_type = "NFC"

    def compile(self, mark: str) -> list[_native.Normalizer]:
        # NFC leaves these two alone, and joins nothing to them.
        if mark not in " \u2581":
            raise ValueError(f"tokmill does not reproduce NFC once spaces are {mark!r}")
        return [_native.UnicodeForm(composes=True, for_compatibility=False)]


class Nfd(UnmarkedNormalizer):
    file_type = "NFD"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=False, for_compatibility=False)


class Nfkc(UnmarkedNormalizer):
    file_type = "NFKC"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=True, for_compatibility=True)


class Nfkd(UnmarkedNormalizer):
    file_type = "NFKD"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=False, for_compatibility=True)


# A string before each stretch of text between added tokens.


class Prepend(Normalizer):
    text: str

    file_type = "Prepend"
    file_keys = (("prepend", "text"),)

    def compile(self, mark: str) -> list[_native.Normalizer]:
        return [_native.Prepend(unmarked(self.text, mark).encode())]


# A string in place of another, or of a pattern's matches.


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


# SentencePiece's normalizer, up to where it marks the spaces.


class SentencePieceRules(Normalizer):
    dummy_prefix: bool
    squeezes_spaces: bool = False  # none at either end, and never two together
    char_map: str = ""  # the compiled rules, in base64
    kept: tuple[str, ...] = ()  # user-defined symbols, which neither of those touches

    rewrites_added_tokens = False

    @property
    def only_prepends(self) -> bool:
        return not (self.char_map or self.squeezes_spaces)

    def compile(self, mark: str) -> list[_native.Normalizer]:
        if self.only_prepends:
            return [_native.Prepend(b" ")] if self.dummy_prefix else []
        kept = [symbol.encode() for symbol in self.kept]
        rules = _native.SentencePieceRules(
            a2b_base64(self.char_map), kept, self.dummy_prefix, self.squeezes_spaces
        )
        return [rules, _native.TrimEnd()] if self.squeezes_spaces else [rules]


class Precompiled(UnmarkedNormalizer):
    """The same compiled rules, as tokenizers applies them, which is a grapheme at a time."""

    char_map: str  # in base64

    file_type = "Precompiled"
    file_keys = (("precompiled_charsmap", "char_map"),)

    def native(self) -> _native.Normalizer:
        return _native.Precompiled(a2b_base64(self.char_map))
