"""Where documents begin within a batch, in the forms that attention code wants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._store.documents import DocumentIndex

EXTRAS = ("position_ids", "document_ids", "cu_seqlens")


def make_extras(
    names: Sequence[str], rows: list[tuple[DocumentIndex, int]], shape: tuple[int, int]
) -> dict[str, NDArray[Any]]:
    """Takes each row's documents and start. The start of a row counts as that of a document."""
    begins = np.zeros(shape, dtype=bool)
    length = shape[1]
    begins[:, 0] = True
    for row, (documents, start) in enumerate(rows):
        inside = documents.ends_between(start, start + length) - start
        begins[row, inside.clip(0, length - 1)] = True  # a damaged index may be out of order
    edges = np.append(np.flatnonzero(begins), begins.size)

    def make(name: str) -> NDArray[Any]:
        if name == "cu_seqlens":
            return edges.astype(np.int32)
        if name == "document_ids":
            return np.cumsum(begins, axis=1, dtype=np.int64) - 1
        positions: NDArray[Any] = np.arange(begins.size) - np.repeat(edges[:-1], np.diff(edges))
        return positions.reshape(begins.shape)

    return {name: make(name) for name in names}
