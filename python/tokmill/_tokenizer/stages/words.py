"""Splitting at white space, and where the script changes."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import PreTokenizer, refuse_after_mark


class WhitespaceSplit(PreTokenizer):
    file_type = "WhitespaceSplit"

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        refuse_after_mark(self, mark)
        return _native.WordSplit(isolates_punctuation=False)


class ScriptSplit(PreTokenizer):
    file_type = "UnicodeScripts"

    def compile(self, is_first: bool, mark: str = " ") -> _native.PreTokenizer:
        return _native.ScriptSplit(space_as=mark)
