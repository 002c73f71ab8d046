"""A space before each piece that lacks one, so that a first word is like any other."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import PreTokenizer


class PrefixSpace(PreTokenizer):
    @property
    def keeps_whole(self) -> bool:
        return True

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        return _native.Metaspace(" ", _native.Prefix.EACH_PIECE, splits=False, is_first=is_first)
