"""Encoding of a text that may continue, whose last piece could still become other tokens."""

from __future__ import annotations

from tokmill import _native
from tokmill._tokenizer.compiled import Tokenizer


def _split_off_unstable(
    tokenizer: Tokenizer, text: str, added: _native.AddedTokens
) -> tuple[list[int], bytes]:
    """Returns the stable ids, and the bytes of the last piece with any blanks that it continues."""
    engine = tokenizer.engine
    ids, pieces = engine.encode(text, added), tokenizer.pieces(text, added)
    if not pieces or isinstance(pieces[-1], int):
        return ids, b""

    def is_blank(token: int) -> bool:
        token_bytes = engine.decode_bytes([token])
        return not token_bytes.strip(b" \n\t") and engine.find_token(token_bytes) == token

    stable = len(ids) - len(engine.encode_piece(pieces[-1]))
    if is_blank(ids[stable]):
        while stable > 0 and is_blank(ids[stable - 1]):
            stable -= 1
    return ids[:stable], engine.decode_bytes(ids[stable:])


def encode_with_unstable(
    tokenizer: Tokenizer, text: str, added: _native.AddedTokens
) -> tuple[list[int], list[list[int]]]:
    completer = tokenizer.completer
    stable, tail = _split_off_unstable(tokenizer, text, added)
    return stable, tokenizer.engine.complete(completer, tail, tokenizer.added())


def encode_cut_bytes(tokenizer: Tokenizer, data: bytes) -> list[int]:
    """Encodes bytes as tiktoken does: all from the first invalid byte join the last piece."""
    valid = _native.valid_utf8_prefix(data)
    if valid == len(data):
        return tokenizer.engine.encode(data.decode(), tokenizer.added())
    stable, tail = _split_off_unstable(tokenizer, data[:valid].decode(), tokenizer.added())
    return stable + tokenizer.engine.encode_piece(tail + data[valid:])
