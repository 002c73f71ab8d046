"""GPT-2's way of writing bytes as printable characters, which Hugging Face's files use too."""

from tokmill._native import BYTE_ALPHABET

# GPT-2 numbers its first 256 tokens in the order of their characters.
GPT2_BYTE_ORDER = sorted(range(256), key=lambda byte: BYTE_ALPHABET[byte])

_TO_PRINTABLE = {byte: ord(char) for byte, char in enumerate(BYTE_ALPHABET)}
# A Latin-1 character outside the alphabet becomes U+FFFD, so that encoding it fails.
_FROM_PRINTABLE = dict.fromkeys(range(256), 0xFFFD)
_FROM_PRINTABLE |= {code: byte for byte, code in _TO_PRINTABLE.items()}


def to_printable(token: bytes) -> str:
    return token.decode("latin-1").translate(_TO_PRINTABLE)


def from_printable(text: str) -> bytes:
    """Returns the bytes that `text` stands for.

    Raises UnicodeEncodeError, a ValueError, for a character outside the alphabet.
    """
    return text.translate(_FROM_PRINTABLE).encode("latin-1")


def parse_merges(data: bytes, path: object) -> list[tuple[str, str]]:
    """Returns the pairs in a `merges.txt` or `vocab.bpe`."""
    merges: list[tuple[str, str]] = []
    for number, line in enumerate(data.decode("utf-8-sig").splitlines(), 1):
        if not line.strip() or (not merges and line.startswith("#version")):
            continue
        if len(pair := line.split()) != 2:
            raise ValueError(f"{path}, line {number}: expected two tokens with a space between")
        merges.append((pair[0], pair[1]))
    return merges
