"""The small normalizers of tokenizers, which change or drop single characters."""

from tokmill import _native
from tokmill._tokenizer.stages.stage import UnmarkedNormalizer


class Lowercase(UnmarkedNormalizer):
    file_type = "Lowercase"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.lowercase()


class StripAccents(UnmarkedNormalizer):
    """Drops combining marks. It comes after NFD or NFKD, which set them free."""

    file_type = "StripAccents"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.strip_accents()


class Nmt(UnmarkedNormalizer):
    """Drops control characters, and makes spaces of some invisible ones."""

    file_type = "Nmt"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.nmt()


class PrintableBytes(UnmarkedNormalizer):
    """Writes each byte as a character of GPT-2's alphabet."""

    file_type = "ByteLevel"

    def native(self) -> _native.Normalizer:
        return _native.EachChar.printable_bytes()


class Strip(UnmarkedNormalizer):
    """Drops the white space at either end of each stretch between added tokens."""

    left: bool
    right: bool

    file_type = "Strip"
    file_keys = (("strip_left", "left"), ("strip_right", "right"))

    def native(self) -> _native.Normalizer:
        return _native.StripSpace(self.left, self.right)
