"""Ids with no header, as nanoGPT writes them."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tokmill import _native
from tokmill._store.documents import Layout
from tokmill._store.other_tools.writing import ExportSource, OutputFile, ids_file
from tokmill.core import Encoding


def read(
    path: Path, dtype: DTypeLike | None, encoding: Encoding | None, mask_size: int | None
) -> Layout:
    """Maps a file. Without `dtype`, the width comes from the mask, which has a byte for each id."""
    data = _native.map_file(path)
    if dtype is None and mask_size is not None:
        dtype = next(
            (f"u{width}" for width in (2, 4, 1, 8) if len(data) == width * mask_size), None
        )
        if dtype is None:
            raise ValueError(
                f"its {len(data)} bytes do not match the {mask_size} values of its loss mask; "
                "restore the file that is cut short"
            )
    if dtype is None:
        advice = "nanoGPT's is uint16" if encoding is None else dtype_advice(encoding)
        raise ValueError(f"a bare token file does not say its type; give `dtype=`: {advice}")
    kind = np.dtype(dtype)
    if len(data) % max(kind.itemsize, 1):
        raise ValueError(f"its {len(data)} bytes are no whole number of {kind} ids; check `dtype=`")
    return Layout("bare", kind, [data])


def dtype_advice(encoding: Encoding) -> str:
    usual = "uint16" if encoding.n_vocab <= 1 << 16 else "uint32"
    return f"for {encoding.name} it is usually {usual}"


def plan(store: ExportSource, name: str | None) -> list[OutputFile]:
    return [ids_file(name or "train.bin", store, np.uint16, 0, store.size)]
