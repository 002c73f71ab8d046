"""A space before each piece that lacks one, so that a first word is like any other."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import PreTokenizer


class PrefixSpace(PreTokenizer):
    keeps_whole = True

    def compile(self, is_first: bool) -> _native.PreTokenizer:
        return _native.PrefixSpace(is_first)
