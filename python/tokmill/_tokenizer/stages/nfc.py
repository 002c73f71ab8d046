"""Unicode's Normalization Form C."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer


class Nfc(Normalizer):
    def compile(self, mark: str) -> list[_native.Normalizer]:
        # NFC leaves these two alone, and joins nothing to them.
        if mark not in " \u2581":
            raise ValueError(f"tokmill does not reproduce NFC once spaces are {mark!r}")
        return [_native.Nfc()]
