"""Tables about all of a vocabulary's ids, for those who train models on it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Bpe, Definition, Unigram


def token_lengths(tokenizer: Tokenizer) -> NDArray[np.int64]:
    definition = tokenizer.definition
    lengths = np.zeros(tokenizer.max_id + 1, np.int64)
    space_symbol = definition.space_symbol
    for token in definition.named_tokens:
        lengths[token.id] = len(token.text.replace(space_symbol, " ").encode())
    ordinary = definition.tokens.to_dict()
    lengths[list(ordinary.values())] = list(map(_length_function(definition), ordinary))
    lengths[[token for token in definition.model.fallback.byte_ids if token is not None]] = 1
    lengths[list(tokenizer.special_tokens.values())] = 0
    return lengths


def _length_function(definition: Definition) -> Callable[[bytes], int]:
    """Returns a function that gives the bytes of text that a token stands for.

    A word prefix or suffix does not count, but a token that begins or ends a word also stands for a
    space.
    """
    model = definition.model
    prefix = b"" if isinstance(model, Unigram) else definition.name_to_bytes(model.prefix)
    suffix = definition.name_to_bytes(model.suffix) if isinstance(model, Bpe) else b""
    if not (prefix or suffix):
        return len

    def length(token: bytes) -> int:
        has_space = token.endswith(suffix) if suffix else not token.startswith(prefix)
        return len(token.removeprefix(prefix).removesuffix(suffix)) + has_space

    return length


def old_ids(extended: Tokenizer, base: Tokenizer) -> dict[int, list[int]]:
    tokens = _tokens_by_id(extended)
    for token_id, token in _tokens_by_id(base).items():
        if tokens.get(token_id) != token:
            raise ValueError(
                f"this encoding does not extend `base`, in which the id {token_id} is {token!r}"
            )
    new_ids = sorted(token_id for token_id in tokens if token_id > base.max_id)
    return {token_id: _encode_with_base(tokens[token_id], base) for token_id in new_ids}


def _tokens_by_id(tokenizer: Tokenizer) -> dict[int, bytes]:
    definition = tokenizer.definition
    space_symbol = definition.space_symbol
    named = {
        t.id: t.text.replace(space_symbol, " ").encode() for t in definition.named_tokens[::-1]
    }
    return named | {token_id: token for token, token_id in definition.tokens.to_dict().items()}


def _encode_with_base(token: bytes, base: Tokenizer) -> list[int]:
    try:
        return base.engine.encode_piece(token)
    except ValueError:  # the base has no token at all for a byte or a character in it
        return []
