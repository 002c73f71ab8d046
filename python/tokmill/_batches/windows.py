"""The windows of one store or array."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.errors import warn
from tokmill._base.files import StrPath
from tokmill._store.layout import token_stream
from tokmill._store.reader import TokenStore, sampled_fingerprint

if TYPE_CHECKING:
    from torch import Tensor

Tokens: TypeAlias = "TokenStore | StrPath | Sequence[int] | NDArray[Any] | Tensor"

FORMATS = ("tuple", "transformers")
IGNORED = -100  # the target that torch's cross-entropy passes over


def as_store_or_array(tokens: Tokens) -> TokenStore | NDArray[Any]:
    if isinstance(tokens, TokenStore):
        return tokens
    if isinstance(tokens, (str, os.PathLike)):
        return TokenStore(tokens)
    array = np.asanyarray(tokens)
    if array.size == 0:
        array = array.astype(np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(
            f"token ids must be integers in one dimension, not {array.dtype} {array.shape}"
        )
    return array if array.flags.c_contiguous and array.dtype.isnative else array.astype(np.int64)


class Windows:
    """Window i starts at i * stride, or in a chat store at the i-th usable conversation."""

    def __init__(self, tokens: Tokens, length: int, stride: int) -> None:
        self.data = data = as_store_or_array(tokens)
        self.length, self.stride = length, stride
        if isinstance(data, TokenStore):
            self.tokens, self.loss_mask = data._tokens, data._loss_mask
        else:
            self.tokens = token_stream([data], data.dtype)
            self.loss_mask = None
        if len(data) <= length:
            raise ValueError(
                f"a window with `context_length={length}` needs {length + 1} tokens, "
                f"and there are only {len(data)}"
            )
        self.count = (len(data) - length - 1) // stride + 1
        self.starts = np.empty(0, dtype=np.int64)
        if isinstance(data, TokenStore) and self.loss_mask is not None:
            ends = data._documents.ends_between(0, len(data) - length)
            starts = np.unique(np.append(ends, 0))
            self.starts = self.loss_mask.starts_with_loss(starts, length)
            self.count = len(self.starts)
            if self.count == 0:
                raise ValueError(
                    f"no conversation reaches an assistant's turn within {length} tokens; "
                    "raise `context_length`"
                )
            _warn_of_conversations(data, length)
        self.native = _native.Rows.of_windows(
            self.tokens, self.loss_mask, size=length + 1, stride=stride, starts=self.starts
        )

    def start_of(self, window: int) -> int:
        return int(self.starts[window]) if len(self.starts) else window * self.stride

    def fingerprint(self) -> str:
        if isinstance(self.data, TokenStore):
            return self.data._fingerprint
        return sampled_fingerprint(self.tokens)


def _warn_of_conversations(store: TokenStore, length: int) -> None:
    warn(
        f"{store.path} holds conversations, and a window runs on from one into the next, so a pass "
        "learns some many times and others never; DocumentLoader and DocumentDataset give each once"
    )
    within_a_window = _native.Packing(
        store._documents.shards,
        store._loss_mask,
        length=min(length + 1, _native.MAX_PACKED_LENGTH),
        too_long=_native.TooLong.TRUNCATE,
        shares_rows=False,
    )
    if unlearned := within_a_window.counts().skipped:
        warn(
            f"{store.path}: {unlearned:,} of its {store.num_documents:,} conversations have "
            f"nothing to learn within {length} tokens, and are never learned; "
            "raise `context_length`"
        )


def labels_of(x: NDArray[Any], y: NDArray[Any], has_loss_mask: bool) -> NDArray[Any]:
    """transformers shifts labels itself, and so never reads the first."""
    first = np.full_like(x[:, :1], IGNORED) if has_loss_mask else x[:, :1]
    return np.concatenate([first, y[:, :-1]], axis=1)
