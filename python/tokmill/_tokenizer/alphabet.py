"""GPT-2's way of writing bytes as printable characters, which Hugging Face's files use too."""

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = sorted(set(range(256)) - set(_VISIBLE))

GPT2_BYTE_ORDER = _VISIBLE + _HIDDEN

# Visible bytes stand for themselves, and the others are numbered from U+0100.
_TO_PRINTABLE = {byte: 0x100 + index for index, byte in enumerate(_HIDDEN)}
_FROM_PRINTABLE = {code: byte for byte, code in _TO_PRINTABLE.items()}
_FROM_PRINTABLE |= dict.fromkeys(_HIDDEN, 0xFFFD)

# Unicode's White_Space property. Python's str.isspace also accepts four separators.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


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


def is_white_space(char: str) -> bool:
    return char in WHITE_SPACE
