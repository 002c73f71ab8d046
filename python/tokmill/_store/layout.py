"""What any token file is read as: mapped extents of one type, and perhaps document ends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native

# For each run of extents: its number of tokens, and where its documents end within it.
DocumentEnds = list[tuple[int, NDArray[np.int64]]]


@dataclass
class Layout:
    format: str
    dtype: np.dtype[Any]
    extents: list[NDArray[np.uint8]]
    find_documents: Callable[[], DocumentEnds] | None = None
    loss_mask: list[NDArray[np.uint8]] | None = None


def token_stream(extents: list[NDArray[Any]], dtype: np.dtype[Any]) -> _native.TokenStream:
    return _native.TokenStream(extents, id_size=dtype.itemsize, signed=dtype.kind == "i")
