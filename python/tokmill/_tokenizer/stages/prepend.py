"""A string before each stretch of text between added tokens."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer, unmarked


class Prepend(Normalizer):
    text: str

    file_type = "Prepend"
    file_keys = (("prepend", "text"),)

    def compile(self, mark: str) -> list[_native.Normalizer]:
        return [_native.Prepend(unmarked(self.text, mark).encode())]
