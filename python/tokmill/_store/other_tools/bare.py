"""Ids with no header, as nanoGPT writes them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokmill import _native
from tokmill._base.errors import warn
from tokmill._store.layout import Layout
from tokmill._store.other_tools.writing import Destination
from tokmill.core import Encoding

_SAMPLE = 4096


def read(path: Path, dtype: DTypeLike | None, encoding: Encoding | None) -> Layout:
    if dtype is None:
        advice = "nanoGPT's is uint16" if encoding is None else _advice_for(encoding)
        raise ValueError(f"a bare token file does not say its type; give `dtype=`: {advice}")
    data, kind = _native.map_file(path), np.dtype(dtype)
    if len(data) % max(kind.itemsize, 1):
        raise ValueError(f"its {len(data)} bytes are no whole number of {kind} ids")
    if encoding is not None and kind.kind in "iu" and len(data):
        _warn_of_wrong_type(path, data.view(kind)[:_SAMPLE], encoding)
    return Layout("bare", kind, [data])


def _advice_for(encoding: Encoding) -> str:
    usual = "uint16" if encoding.n_vocab <= 1 << 16 else "uint32"
    return f"for {encoding.name} it is usually {usual}"


def _warn_of_wrong_type(path: Path, ids: NDArray[Any], encoding: Encoding) -> None:
    if ids.min() < 0 or ids.max() >= encoding.n_vocab:
        warn(
            f"{path}, read as {ids.dtype}, has ids that {encoding.name} lacks; "
            f"check `dtype=`: {_advice_for(encoding)}"
        )
        return
    largest_upper_half = encoding.n_vocab >> (8 * ids.itemsize)
    if len(ids) > 2 and ids[1::2].max() <= largest_upper_half < ids.max():
        warn(
            f"{path}, read as {ids.dtype}, has a zero or nearly that after each id; "
            f"try `dtype='uint{16 * ids.itemsize}'`"
        )


def write(to: Destination) -> None:
    path = to.path / f"{to.split}.bin" if to.path.is_dir() else to.path
    to.write(to.only_file(path), b"", to.blocks(np.uint16))
