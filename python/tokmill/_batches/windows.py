"""The windows of one store or array."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._files import StrPath
from tokmill._store.reader import TokenStore, sampled_fingerprint

if TYPE_CHECKING:
    from torch import Tensor

Tokens: TypeAlias = "TokenStore | StrPath | Sequence[int] | NDArray[Any] | Tensor"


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
        self.source = source = as_store_or_array(tokens)
        self.length, self.stride = length, stride
        if isinstance(source, TokenStore):
            self.tokens, self.loss_mask = source._tokens, source._loss_mask
        else:
            self.tokens = _native.TokenStream([source], source.itemsize, source.dtype.kind == "i")
            self.loss_mask = None
        if len(source) <= length:
            raise ValueError(
                f"a window with context_length={length} needs {length + 1} tokens, "
                f"and there are only {len(source)}"
            )
        self.count = (len(source) - length - 1) // stride + 1
        self.starts = np.empty(0, dtype=np.int64)
        if isinstance(source, TokenStore) and self.loss_mask is not None:
            ends = source._documents.ends_between(0, len(source) - length)
            starts = np.unique(np.append(ends, 0))
            self.starts = self.loss_mask.starts_with_loss(starts, length)
            self.count = len(self.starts)
            if self.count == 0:
                raise ValueError(
                    f"no conversation reaches an assistant's turn within {length} tokens; "
                    "raise context_length"
                )

    def start_of(self, window: int) -> int:
        return int(self.starts[window]) if len(self.starts) else window * self.stride

    def fingerprint(self) -> str:
        if isinstance(self.source, TokenStore):
            return self.source._fingerprint
        return sampled_fingerprint(self.tokens)
