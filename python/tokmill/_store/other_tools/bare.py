"""Ids with no header, as nanoGPT writes them."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tokmill import _native
from tokmill._store.layout import Layout
from tokmill._store.other_tools.writing import Destination


def read(path: Path, dtype: DTypeLike | None) -> Layout:
    if dtype is None:
        raise ValueError(
            "a bare token file does not say its type; give `dtype=`: nanoGPT's is uint16"
        )
    data, kind = _native.map_file(path), np.dtype(dtype)
    if len(data) % max(kind.itemsize, 1):
        raise ValueError(f"its {len(data)} bytes are no whole number of {kind} ids")
    return Layout("bare", kind, [data])


def write(to: Destination) -> None:
    path = to.path / "train.bin" if to.path.is_dir() else to.path
    to.write(to.file(path), b"", to.blocks(np.uint16))
