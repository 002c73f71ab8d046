"""DocumentIndex, a store's document boundaries, and Layout, the contents of a token file."""

from __future__ import annotations

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native

# For each run of extents: its number of tokens, and where its documents end within it.
DocumentEnds = list[tuple[int, NDArray[np.int64]]]

# Given some shards' numbers, returns where the documents of each end.
_LoadEnds = Callable[[Sequence[int]], list[NDArray[np.int64]]]


@dataclass
class Layout:
    """A token file of any format: mapped byte ranges, and perhaps documents and a loss mask."""

    format: str
    dtype: np.dtype[Any]
    extents: list[NDArray[np.uint8]]
    find_documents: Callable[[], DocumentEnds] | None = None
    loss_mask: list[NDArray[np.uint8]] | None = None


def token_stream(extents: list[NDArray[Any]], dtype: np.dtype[Any]) -> _native.TokenStream:
    return _native.TokenStream(extents, id_size=dtype.itemsize, signed=dtype.kind == "i")


def position_of(index: int, size: int, what: str) -> int:
    """Returns a checked index from 0. A negative index counts from the end."""
    if not -size <= operator.index(index) < size:
        raise IndexError(f"there is no {what} {index}: the store has {size}")
    return operator.index(index) % size


class DocumentIndex:
    """Document boundaries across shards. A shard's are loaded when they are first needed."""

    def __init__(self, tokens: Sequence[int], documents: Sequence[int], load: _LoadEnds) -> None:
        """`tokens` and `documents` have each shard's counts."""
        self._tokens = tokens
        self._load = load
        self._first_token = list(accumulate(tokens, initial=0))
        self._first_document = list(accumulate(documents, initial=0))
        self._loaded: dict[int, NDArray[np.int64]] = {}

    @classmethod
    def of(cls, shards: DocumentEnds) -> DocumentIndex:
        tokens, ends = [count for count, _ in shards], [each for _, each in shards]
        return cls(tokens, list(map(len, ends)), lambda numbers: [ends[n] for n in numbers])

    def __len__(self) -> int:
        return self._first_document[-1]

    def _ends_in(self, shard: int) -> NDArray[np.int64]:
        if shard not in self._loaded:
            (self._loaded[shard],) = self._load([shard])
        return self._loaded[shard]

    def shards(self) -> DocumentEnds:
        missing = [shard for shard in range(len(self._tokens)) if shard not in self._loaded]
        self._loaded.update(zip(missing, self._load(missing), strict=True))
        return [(tokens, self._loaded[shard]) for shard, tokens in enumerate(self._tokens)]

    def shard_of(self, document: int) -> tuple[int, int]:
        """Returns the number of a document's shard, and its index within that shard."""
        document = position_of(document, len(self), "document")
        shard = bisect_right(self._first_document, document) - 1
        return shard, document - self._first_document[shard]

    def span(self, document: int) -> tuple[int, int]:
        shard, index = self.shard_of(document)
        ends, first = self._ends_in(shard), self._first_token[shard]
        return first + (int(ends[index - 1]) if index else 0), first + int(ends[index])

    def _shards_between(self, start: int, stop: int) -> range:
        last = min(bisect_left(self._first_token, stop), len(self._tokens))
        return range(bisect_right(self._first_token, start) - 1, last)

    def ends_between(self, start: int, stop: int) -> NDArray[np.int64]:
        """Returns the document ends that are above `start` and below `stop`."""
        found = [np.empty(0, dtype=np.int64)]
        for shard in self._shards_between(start, stop):
            ends, first = self._ends_in(shard), self._first_token[shard]
            low, high = ends.searchsorted(start - first, "right"), ends.searchsorted(stop - first)
            found.append(ends[low:high] + first)
        return np.concatenate(found)

    def within(self, start: int, stop: int) -> list[int]:
        """Returns the documents that have a token in this range."""
        found = []
        for shard in self._shards_between(start, stop):
            ends, first = self._ends_in(shard), self._first_token[shard]
            low = int(ends.searchsorted(max(start - first, 0), "right"))
            high = int(ends.searchsorted(stop - first)) + 1
            is_not_empty = np.diff(ends[low:high], prepend=0) > 0
            found += (np.flatnonzero(is_not_empty) + low + self._first_document[shard]).tolist()
        return found

    def all_ends(self) -> NDArray[np.int64]:
        shards = zip(self.shards(), self._first_token, strict=False)
        return np.concatenate([np.empty(0, np.int64), *(ends + at for (_, ends), at in shards)])
