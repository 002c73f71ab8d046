"""The normalizers, which rewrite a text before it is split."""

from __future__ import annotations

from binascii import a2b_base64

from tokmill import _native
from tokmill._tokenizer.stages.stage import (
    Normalizer,
    PlainTextNormalizer,
    checked_space_symbol,
    with_real_spaces,
)


class Lowercase(PlainTextNormalizer):
    """Lowercases each character."""

    file_type = "Lowercase"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.lowercase()


class StripAccents(PlainTextNormalizer):
    """Drops combining marks. It comes after NFD or NFKD, which separate them from their letters."""

    file_type = "StripAccents"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.strip_accents()


class Nmt(PlainTextNormalizer):
    """Drops control characters, and makes spaces of some invisible ones."""

    file_type = "Nmt"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.nmt()


class PrintableBytes(PlainTextNormalizer):
    """Writes each byte as a character of GPT-2's alphabet."""

    file_type = "ByteLevel"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.printable_bytes()


class Strip(PlainTextNormalizer):
    """Drops the white space at either end of each segment between added tokens."""

    left: bool
    right: bool

    file_type = "Strip"
    file_keys = (("strip_left", "left"), ("strip_right", "right"))

    def native(self) -> _native.Normalizer:
        return _native.StripSpace(self.left, self.right)


class Nfc(Normalizer):
    """Unicode normalization form C."""

    file_type = "NFC"

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        # NFC leaves these two alone, and joins nothing to them.
        if space_symbol not in " \u2581":
            raise ValueError(f"tokmill does not reproduce NFC once spaces are {space_symbol!r}")
        return [_native.UnicodeForm(composes=True, for_compatibility=False)]


class Nfd(PlainTextNormalizer):
    """Unicode normalization form D."""

    file_type = "NFD"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=False, for_compatibility=False)


class Nfkc(PlainTextNormalizer):
    """Unicode normalization form KC."""

    file_type = "NFKC"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=True, for_compatibility=True)


class Nfkd(PlainTextNormalizer):
    """Unicode normalization form KD."""

    file_type = "NFKD"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=False, for_compatibility=True)


class Prepend(Normalizer):
    """Puts a string before each segment of text between added tokens."""

    text: str

    file_type = "Prepend"
    file_keys = (("prepend", "text"),)

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        return [_native.Prepend(with_real_spaces(self.text, space_symbol).encode())]


class Replace(Normalizer):
    """Replaces each occurrence of one string with another."""

    old: str
    new: str

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        return [
            _native.Replace(
                with_real_spaces(self.old, space_symbol).encode(),
                with_real_spaces(self.new, space_symbol).encode(),
            )
        ]


class ReplacePattern(PlainTextNormalizer):
    """Replaces each match of a regex with a string."""

    pattern: str  # in tiktoken's syntax, wherever it came from
    new: str

    def native(self) -> _native.Normalizer:
        from tokmill._patterns.engine import compile_finder

        return _native.ReplaceMatches(*compile_finder(self.pattern), self.new.encode())


class SpaceSymbol(Normalizer):
    """Replaces each space with the space symbol, such as U+2581."""

    space_symbol: str

    @property
    def new_space_symbol(self) -> str:
        return checked_space_symbol(self.space_symbol)

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        return [_native.Replace(self.space_symbol.encode(), b" ")]


class SentencePieceRules(Normalizer):
    """SentencePiece's normalizer, up to the step that writes the space symbol."""

    dummy_prefix: bool
    squeezes_spaces: bool = False  # none at either end, and never two together
    char_map: str = ""  # the compiled rules, in base64
    kept: tuple[str, ...] = ()  # user-defined symbols, which the two settings above leave alone

    rewrites_added_tokens = False

    @property
    def only_prepends(self) -> bool:
        return not (self.char_map or self.squeezes_spaces)

    def compile(self, space_symbol: str) -> list[_native.Normalizer]:
        if self.only_prepends:
            return [_native.Prepend(b" ")] if self.dummy_prefix else []
        kept = [symbol.encode() for symbol in self.kept]
        rules = _native.SentencePieceRules(
            a2b_base64(self.char_map), kept, self.dummy_prefix, self.squeezes_spaces
        )
        return [rules, _native.TrimEnd()] if self.squeezes_spaces else [rules]


class Precompiled(PlainTextNormalizer):
    """SentencePiece's compiled rules as tokenizers applies them: a grapheme at a time."""

    char_map: str  # in base64

    file_type = "Precompiled"
    file_keys = (("precompiled_charsmap", "char_map"),)

    def native(self) -> _native.Normalizer:
        return _native.Precompiled(a2b_base64(self.char_map))
