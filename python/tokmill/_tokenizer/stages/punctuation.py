"""Hugging Face's Punctuation: a split at each mark, by the older table that tokenizers has."""

from tokmill import _native
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import PreTokenizer


class Punctuation(PreTokenizer):
    behavior: str = "Isolated"
    over_bytes: bool = False

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        return Split(pattern=r"\p{tokenizers=punctuation}", **self.as_dict()).compile(
            is_first, mark
        )
