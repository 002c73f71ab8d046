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


class DocumentIndex:
    """Document boundaries across shards, without a copy of the mapped offsets."""

    def __init__(self, shards: DocumentEnds) -> None:
        self.shards = shards
        self._ends = [ends for _, ends in shards]
        self._first_token = np.cumsum([0, *(tokens for tokens, _ in shards)])
        self._first_document = np.cumsum([0, *map(len, self._ends)])

    def __len__(self) -> int:
        return int(self._first_document[-1])

    def span(self, document: int) -> tuple[int, int]:
        shard = int(self._first_document.searchsorted(document, "right")) - 1
        ends, index = self._ends[shard], document - self._first_document[shard]
        first = int(self._first_token[shard])
        return first + (int(ends[index - 1]) if index else 0), first + int(ends[index])

    def ends_between(self, start: int, stop: int) -> NDArray[np.int64]:
        """Returns the document ends that are above `start` and below `stop`."""
        found = [np.empty(0, dtype=np.int64)]
        first_shard = int(self._first_token.searchsorted(start, "right")) - 1
        end_shard = min(int(self._first_token.searchsorted(stop)), len(self._ends))
        for shard in range(first_shard, end_shard):
            ends, first = self._ends[shard], self._first_token[shard]
            low, high = ends.searchsorted(start - first, "right"), ends.searchsorted(stop - first)
            found.append(ends[low:high] + first)
        return np.concatenate(found)

    def all_ends(self) -> NDArray[np.int64]:
        shifted = (ends + first for ends, first in zip(self._ends, self._first_token, strict=False))
        return np.concatenate([np.empty(0, dtype=np.int64), *shifted])
