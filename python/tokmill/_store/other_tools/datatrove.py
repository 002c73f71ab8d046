"""datatrove: bare ids in a .ds, and a .ds.index of where each document ends."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tokmill import _native
from tokmill._store.documents import DocumentEnds, Layout


def has_index(path: Path) -> bool:
    return path.suffix.lower() == ".ds" and Path(f"{path}.index").is_file()


def read(path: Path, dtype: DTypeLike | None) -> Layout:
    """Maps a file and its index. `dtype` is used only for an empty file, which does not show it."""
    index = _native.map_file(Path(f"{path}.index"))
    data = _native.map_file(path)
    if len(index) % 8:
        raise ValueError("its .index is cut short")
    ends = index.view(np.int64)
    size = int(ends[-1]) if len(ends) else 0
    if len(data) not in (2 * size, 4 * size):
        raise ValueError(f"it has {len(data)} bytes, and its .index describes {size} tokens")

    def find_documents() -> DocumentEnds:
        if (np.diff(ends, prepend=0) < 0).any():
            raise ValueError(f"{path}.index is damaged: its documents are out of order")
        return [(size, ends)]

    if size or dtype is None:
        dtype = np.uint16 if len(data) == 2 * size else np.uint32
    return Layout("datatrove", np.dtype(dtype), [data], find_documents)
