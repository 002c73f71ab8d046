"""Results as arrays: padded rows of ids, and ids with their spans and words."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill._base.arguments import check_choice, checked_int, native_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tokmill import _native
    from tokmill._tokenizer.compiled import Tokenizer


_MAX_IDS = 2**32 - 1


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
    check_choice(("right", "left"), "side", side)
    multiple = checked_int(1, "multiple", multiple)
    pad_id = _default_pad_id(tokenizer) if pad_id is None else operator.index(pad_id)
    if not -(2**63) <= pad_id < 2**63:
        raise OverflowError(f"`pad_id={pad_id}` does not fit int64")
    before, after = tokenizer.ends(None, add_special_tokens)
    max_text_ids = None
    if max_length is not None:
        num_special = len(before) + len(after)
        max_text_ids = min(
            checked_int(max(num_special, 1), "max_length", max_length) - num_special, _MAX_IDS
        )
        if max_length % multiple:
            raise ValueError(f"`max_length={max_length}` is no multiple of `multiple={multiple}`")
    threads = native_threads(num_threads)
    pads_left = side == "left"
    return tokenizer.engine.encode_padded(
        texts, added, threads, before, after, max_text_ids, pads_left, multiple, pad_id
    )


def _default_pad_id(tokenizer: Tokenizer) -> int:
    pad_id = tokenizer.id_with_role("pad_token")
    if pad_id is None and tokenizer.definition.eot is None:
        raise ValueError("this encoding has no pad token and no end-of-text; give `pad_id=`")
    return tokenizer.eot_token if pad_id is None else pad_id


class FlatSpans(NamedTuple):
    """The ids of many texts, with each token's character span and word.

    Text i has the tokens from `offsets[i]` up to `offsets[i + 1]`, in the other arrays.
    """

    ids: NDArray[Any]
    offsets: NDArray[np.int64]
    spans: NDArray[np.int32]  # a row for each token: its first character, and the one past its last
    word_ids: NDArray[np.int32]
