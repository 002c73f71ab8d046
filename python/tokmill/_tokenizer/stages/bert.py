"""BERT's normalizer and its split."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._tokenizer.stages.stage import (
    PlainTextNormalizer,
    PreTokenizer,
    require_no_space_symbol,
)


class BertNormalizer(PlainTextNormalizer):
    """BERT's text cleaning, CJK spacing, accent stripping and lowercasing."""

    cleans: bool = True  # control characters go, and white space becomes spaces
    spaces_cjk: bool = True  # each ideograph gets a space on both sides
    strips_accents: bool = True
    lowercases: bool = True

    file_type = "BertNormalizer"
    file_keys = (
        ("clean_text", "cleans"),
        ("handle_chinese_chars", "spaces_cjk"),
        ("strip_accents", "strips_accents"),
        ("lowercase", "lowercases"),
    )

    @classmethod
    def read(cls, step: Json) -> BertNormalizer:
        if step.get("strip_accents") is None:
            step = step | {"strip_accents": step.get("lowercase")}
        return super().read(step)

    def native(self) -> _native.Normalizer:
        return _native.BertNormalizer(**self.as_dict())


class BertSplit(PreTokenizer):
    """BERT's pre-tokenizer: white space is dropped, and each punctuation character is a piece."""

    file_type = "BertPreTokenizer"

    def compile(self, is_first: bool, space_symbol: str = " ") -> _native.PreTokenizer:
        require_no_space_symbol(self, space_symbol)
        return _native.WordSplit(isolates_punctuation=True)
