"""The end of a text that may go on: its last piece could still grow into other tokens."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from tokmill import _native
from tokmill._codec import Rules
from tokmill.core import Encoding


def _split_off_unstable(encoding: Encoding, text: str, rules: Rules) -> tuple[list[int], bytes]:
    """Returns the stable ids, and the bytes of the last piece with any blanks that it continues."""
    ids = rules.encode(text)
    pieces = encoding._codec.pattern.pieces(text, rules.native)
    if not pieces or isinstance(pieces[-1], int):
        return ids, b""

    def is_blank(token: int) -> bool:
        spelling = encoding.decode_single_token_bytes(token)
        return not spelling.strip(b" \n\t") and encoding._engine.find_token(spelling) == token

    stable = len(ids) - len(encoding._engine.encode_piece(pieces[-1]))
    if is_blank(ids[stable]):
        while stable > 0 and is_blank(ids[stable - 1]):
            stable -= 1
    return ids[:stable], encoding.decode_bytes(ids[stable:])


def _tokens_starting_with(encoding: Encoding, prefix: bytes) -> Iterator[bytes]:
    tokens = encoding._sorted_tokens
    index = bisect_left(tokens, prefix)
    while index < len(tokens) and tokens[index].startswith(prefix):
        yield tokens[index]
        index += 1


def encode_with_unstable(
    encoding: Encoding, text: str, rules: Rules
) -> tuple[list[int], list[list[int]]]:
    stable, tail = _split_off_unstable(encoding, text, rules)
    if not tail:
        return stable, []
    encode_piece = encoding._engine.encode_piece
    completions = {tuple(encode_piece(token)) for token in _tokens_starting_with(encoding, tail)}

    # A token may also start inside the tail. What comes before it is then encoded afresh.
    longest = max(map(len, encoding._sorted_tokens))
    for start in range(max(1, len(tail) - longest), len(tail)):
        for token in _tokens_starting_with(encoding, tail[start:]):
            longer = tail[:start] + token
            is_text = _native.valid_utf8_prefix(longer) == len(longer)
            ids = encoding._encode_ordinary(longer.decode()) if is_text else encode_piece(longer)
            ends = list(accumulate(map(len, encoding.decode_tokens_bytes(ids))))
            completions.add(tuple(ids[: bisect_left(ends, len(tail)) + 1]))

    # More text would take the last white space for its own piece.
    last = tail.decode("utf-8", "replace")[-1]
    if (
        last.isspace()
        and last not in "\x1c\x1d\x1e\x1f"
        and (cut := len(tail) - len(last.encode()))
    ):
        completions.add((*encode_piece(tail[:cut]), *encode_piece(tail[cut:])))
    return stable, [list(ids) for ids in sorted(completions)]


def encode_cut_bytes(encoding: Encoding, data: bytes) -> list[int]:
    """tiktoken's `_encode_bytes`: from the first invalid byte on, all joins the last piece."""
    valid = _native.valid_utf8_prefix(data)
    if valid == len(data):
        return encoding._encode_ordinary(data.decode())
    stable, tail = _split_off_unstable(encoding, data[:valid].decode(), encoding._codec.rules())
    return stable + encoding._engine.encode_piece(tail + data[valid:])
