"""A space before text that does not start with one, so that a first word is like any other."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import PreTokenizer


class PrefixSpace(PreTokenizer):
    def compile(self, is_first: bool) -> _native.PreTokenizer:
        return _native.PrefixSpace()
