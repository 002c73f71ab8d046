"""SentencePiece's normalizer, up to where it marks the spaces."""

from __future__ import annotations

from binascii import a2b_base64

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer, UnmarkedNormalizer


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
