"""BERT's normalizer and its split."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._tokenizer.stages.stage import PreTokenizer, UnmarkedNormalizer, refuse_after_mark


class BertNormalizer(UnmarkedNormalizer):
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
    """White space is dropped, and each punctuation mark is a piece."""

    file_type = "BertPreTokenizer"

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        refuse_after_mark(self, mark)
        return _native.WordSplit(isolates_punctuation=True)
