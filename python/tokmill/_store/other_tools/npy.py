"""One-dimensional .npy shards, as build-nanogpt writes them."""

import io
import tokenize
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from tokmill import _native
from tokmill._store.documents import Layout
from tokmill._store.other_tools import writing
from tokmill._store.other_tools.writing import ExportSource, OutputFile

MAGIC = b"\x93NUMPY"


def read(path: Path) -> Layout:
    data = _native.map_file(path)
    header = io.BytesIO(data[: 1 << 16].tobytes())
    is_v1 = npy_format.read_magic(header) == (1, 0)
    parse = npy_format.read_array_header_1_0 if is_v1 else npy_format.read_array_header_2_0
    try:
        shape, _, dtype = parse(header)
    except (SyntaxError, TypeError, IndexError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("the .npy header is damaged") from error
    if len(shape) != 1:
        raise ValueError(f"it has the shape {shape}, and a token file has one dimension")
    if len(data) != header.tell() + shape[0] * dtype.itemsize:
        raise ValueError(
            f"the header says {shape[0]} tokens, which its {len(data)} bytes do not match"
        )
    return Layout("npy", dtype, [data[header.tell() :]])


def plan(store: ExportSource, name: str | None) -> list[OutputFile]:
    dtype = writing.narrowest_dtype(store, np.uint32)
    files = []
    for shard, start, stop in writing.shards(store, name, ".npy"):
        header = io.BytesIO()
        description = {"descr": dtype.str, "fortran_order": False, "shape": (stop - start,)}
        npy_format.write_array_header_1_0(header, description)
        files.append(writing.ids_file(shard, store, dtype, start, stop, header.getvalue()))
    return files
