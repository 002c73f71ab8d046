"""Sliding windows over a store or an array: their shape, their rows and their labels."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.checked_json import Json, errors_naming
from tokmill._base.files import StrPath
from tokmill._base.record_kinds import CHAT, TEXT
from tokmill._batches import legacy
from tokmill._batches.rows import AnyRows, packed_rows, rows_over
from tokmill._store.data import StoreData, sampled_fingerprint
from tokmill._store.documents import token_stream
from tokmill._store.token_store import TokenStore, data_of

if TYPE_CHECKING:
    from torch import Tensor

Tokens: TypeAlias = "TokenStore | StrPath | Sequence[int] | NDArray[Any] | Tensor"

FORMATS = ("tuple", "transformers")
IGNORED = -100  # the target that torch's cross-entropy ignores


def as_store_or_array(tokens: Tokens) -> TokenStore | NDArray[Any]:
    if isinstance(tokens, TokenStore):
        return tokens
    if isinstance(tokens, (str, os.PathLike)):
        return TokenStore(tokens)
    if tokens is None:
        raise ValueError("the tokens are None, as `store.validation` is if nothing was held out")
    array = np.asanyarray(tokens)
    if array.size == 0:
        array = array.astype(np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(
            f"token ids must be integers in one dimension, not {array.dtype} {array.shape}"
        )
    return array if array.flags.c_contiguous and array.dtype.isnative else array.astype(np.int64)


@dataclass(frozen=True)
class WindowShape:
    """How a stream of tokens is cut into windows."""

    context_length: int
    stride: int
    runs_on: bool = False  # windows cross conversations, as in earlier releases' states

    def settings(self) -> Json:
        return {
            "context_length": self.context_length,
            "stride": self.stride,
            "runs_on": self.runs_on,
        }

    def with_settings(self, settings: Mapping[str, Any]) -> WindowShape:
        return replace(self, runs_on=bool(settings.get("runs_on")))

    def rows_of(self, store: Tokens, appended_at: tuple[int, ...] = ()) -> Windows:
        return Windows(store, self, appended_at)

    def row_writer(self) -> _native.RowWriter:
        return _native.RowWriter(_native.Form.SHIFTED, self.context_length)


class Windows:
    """The windows of one store or array.

    Window i starts at i * stride. In a chat store, each conversation has separate windows.
    """

    def __init__(self, tokens: Tokens, shape: WindowShape, appended_at: tuple[int, ...]) -> None:
        self.data = data = as_store_or_array(tokens)
        self.shape = shape
        self.appended_at = appended_at
        length = shape.context_length
        if isinstance(data, TokenStore):
            data_of(data).require_kind((TEXT, CHAT), "a loader of windows")
            self.tokens, self.loss_mask = data_of(data).tokens, data_of(data).mapped_loss_mask
        else:
            self.tokens, self.loss_mask = token_stream([data], data.dtype), None
        self.stride = shape.stride if self.loss_mask is None else 0
        self.tokens_per_row: float = length

        if self.loss_mask is None:
            _require_a_window(len(data), length)
            self.count = (len(data) - length - 1) // shape.stride + 1
            self.native = self._at_starts(np.empty(0, dtype=np.int64))
            return
        assert isinstance(data, TokenStore)
        if shape.runs_on:
            _require_a_window(len(data), length)
            starts = legacy.starts_of_conversations(data_of(data), length)
            self.count = len(starts)
            self.native = self._at_starts(starts)
        else:
            self.count, self.native = _within_conversations(data_of(data), length)
        if self.count == 0:
            raise ValueError(f"{data.path}: no window has anything to learn")
        if not shape.runs_on:
            self.tokens_per_row = min(len(data) / self.count, length)

    def _at_starts(self, starts: NDArray[np.int64]) -> AnyRows:
        size, stride = self.shape.context_length + 1, self.shape.stride
        mask = self.loss_mask
        return rows_over(
            self.tokens,
            mask,
            lambda tokens: _native.Rows.of_windows(tokens, mask, size, stride, starts),
        )

    def start_of(self, window: int) -> int:
        return window * self.stride if self.stride else self.native.segments(window)[0][0]

    def fingerprint(self) -> str:
        if isinstance(self.data, TokenStore):
            return data_of(self.data).fingerprint
        return sampled_fingerprint(token_stream([self.data], self.data.dtype))


def _require_a_window(tokens: int, length: int) -> None:
    if tokens <= length:
        raise ValueError(
            f"a window with `context_length={length}` needs {length + 1} tokens, "
            f"and there are only {tokens}"
        )


def _within_conversations(store: StoreData, length: int) -> tuple[int, AnyRows]:
    """Returns a chat store's window count and rows. Each learned token is a target just once."""
    if length >= _native.MAX_PACKED_LENGTH:
        raise ValueError(f"`context_length` must be below {_native.MAX_PACKED_LENGTH:,}")
    with errors_naming(store.name):
        packing = _native.Packing(
            store.documents.shards(),
            store.mapped_loss_mask,
            length=length + 1,
            too_long=_native.TooLong.OVERLAP,
            shares_rows=False,
        )
    return len(packing), packed_rows(store, packing)


def labels_of(x: NDArray[Any], y: NDArray[Any], has_loss_mask: bool) -> NDArray[Any]:
    """Returns unshifted labels. transformers shifts them itself, and so never reads the first."""
    first = np.full_like(x[:, :1], IGNORED) if has_loss_mask else x[:, :1]
    return np.concatenate([first, y[:, :-1]], axis=1)


def with_more_rows(array: NDArray[Any], rows: int, value: Any) -> NDArray[Any]:
    return np.concatenate([array, np.full((rows, array.shape[1]), value, array.dtype)])
