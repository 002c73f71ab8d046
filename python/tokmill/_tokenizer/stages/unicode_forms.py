"""Unicode's four normalization forms."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import Normalizer, UnmarkedNormalizer


class Nfc(Normalizer):
    file_type = "NFC"

    def compile(self, mark: str) -> list[_native.Normalizer]:
        # NFC leaves these two alone, and joins nothing to them.
        if mark not in " \u2581":
            raise ValueError(f"tokmill does not reproduce NFC once spaces are {mark!r}")
        return [_native.UnicodeForm(composes=True, for_compatibility=False)]


class Nfd(UnmarkedNormalizer):
    file_type = "NFD"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=False, for_compatibility=False)


class Nfkc(UnmarkedNormalizer):
    file_type = "NFKC"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=True, for_compatibility=True)


class Nfkd(UnmarkedNormalizer):
    file_type = "NFKD"

    def native(self) -> _native.Normalizer:
        return _native.UnicodeForm(composes=False, for_compatibility=True)
