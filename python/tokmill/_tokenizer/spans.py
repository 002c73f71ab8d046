"""Ids together with where each token lies in its text, and which word it belongs to."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class FlatSpans(NamedTuple):
    """Text i has the tokens from `offsets[i]` up to `offsets[i + 1]`, in the other three."""

    ids: NDArray[Any]
    offsets: NDArray[np.int64]
    spans: NDArray[np.int32]  # a row for each token: its first character, and the one past its last
    word_ids: NDArray[np.int32]
