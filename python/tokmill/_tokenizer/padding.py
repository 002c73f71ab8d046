"""Texts as the rows of one array."""

from __future__ import annotations

import operator

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import at_least, native_threads, one_of
from tokmill._tokenizer.compiled import Tokenizer

MAX_IDS = 2**32 - 1


def encode_padded(
    tokenizer: Tokenizer,
    texts: _native.Texts,
    added: _native.AddedTokens,
    *,
    max_length: int | None,
    side: str,
    multiple: int,
    pad_id: int | None,
    add_special_tokens: bool,
    num_threads: int | None,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    one_of(("right", "left"), "side", side)
    multiple = at_least(1, "multiple", multiple)
    pad_id = _usual_pad_id(tokenizer) if pad_id is None else pad_id
    before, after = tokenizer.ends(None, add_special_tokens)
    most = None
    if max_length is not None:
        around = len(before) + len(after)
        most = min(at_least(max(around, 1), "max_length", max_length) - around, MAX_IDS)
        if max_length % multiple:
            raise ValueError(f"`max_length={max_length}` is no multiple of `multiple={multiple}`")
    flat, offsets = tokenizer.engine.encode_flat(
        texts, added, native_threads(num_threads), np.dtype(np.int64), before, after, most
    )

    lengths = np.diff(offsets)[:, np.newaxis]
    longest = int(lengths.max(initial=0))
    columns = np.arange(longest + -longest % multiple)
    is_token = columns < lengths if side == "right" else columns[::-1] < lengths
    ids = np.full(is_token.shape, operator.index(pad_id), np.int64)
    ids[is_token] = flat
    return ids, is_token.astype(np.int64)


def _usual_pad_id(tokenizer: Tokenizer) -> int:
    own = tokenizer.id_with_role("pad_token")
    if own is None and tokenizer.definition.eot is None:
        raise ValueError("this encoding has no pad token and no end-of-text; give `pad_id=`")
    return tokenizer.eot_token if own is None else own
