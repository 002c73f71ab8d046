"""Unicode's Normalization Form C."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer


class Nfc(Normalizer):
    def compile(self) -> _native.Normalizer:
        return _native.Nfc()
