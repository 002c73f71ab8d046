"""Megatron-Core: a bare .bin, and an .idx that lists its sequences and documents."""

import re
import struct
from pathlib import Path

import numpy as np

from tokmill import _native
from tokmill._store.documents import DocumentEnds, Layout
from tokmill._store.other_tools import writing
from tokmill._store.other_tools.writing import ExportSource, OutputFile

_MAGIC = b"MMIDIDX\0\0"
_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype, sequences, documents plus one
_DTYPE_CODES = {"uint8": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint16": 8}


def is_index(head: bytes) -> bool:
    return head.startswith(_MAGIC[:7])


def has_index(path: Path) -> bool:
    index = path.with_suffix(".idx")
    return index.is_file() and is_index(_native.map_file(index)[:7].tobytes())


def read(path: Path) -> Layout:
    index = _native.map_file(path.with_suffix(".idx"))
    data = _native.map_file(path)
    if len(index) < _HEADER.size:
        raise ValueError("its .idx is cut short")
    _, version, code, sequences, bounds = _HEADER.unpack_from(index.data)
    dtype = next((np.dtype(name) for name, known in _DTYPE_CODES.items() if known == code), None)
    if version != 1 or dtype is None:
        raise ValueError(
            f"its .idx has version {version} and type {code}; integers of version 1 are read"
        )
    if len(index) < _HEADER.size + 12 * sequences + 8 * bounds:
        raise ValueError("its .idx is cut short")
    lengths = np.frombuffer(index, "<i4", sequences, _HEADER.size)
    offsets = np.frombuffer(index, "<i8", sequences, _HEADER.size + 4 * sequences)
    firsts = np.frombuffer(index, "<i8", bounds, _HEADER.size + 12 * sequences)
    size = int(offsets[-1]) + int(lengths[-1]) * dtype.itemsize if sequences else 0
    if size != len(data) or size % dtype.itemsize:
        raise ValueError(f"it has {len(data)} bytes, and its .idx describes {size}")

    if bounds == 0 or firsts[0] != 0 or firsts[-1] != sequences:
        raise ValueError(
            f"its .idx is damaged: its documents do not cover its {sequences} sequences"
        )

    def find_documents() -> DocumentEnds:
        edges = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        document_sizes = np.diff(firsts, prepend=0, append=sequences)
        in_order = (lengths >= 0).all() and (document_sizes >= 0).all()
        if not in_order or not np.array_equal(edges * dtype.itemsize, np.append(offsets, size)):
            raise ValueError(
                f"{path.with_suffix('.idx')} is damaged: its sequences do not lie end to end"
            )
        return [(int(edges[-1]), edges[firsts[1:]])]

    return Layout("megatron", dtype, [data], find_documents)


def plan(store: ExportSource, name: str | None) -> list[OutputFile]:
    ends = store.document_ends()
    dtype = writing.narrowest_dtype(store, np.int32)
    lengths = np.diff(ends, prepend=0)
    if lengths.max(initial=0) >= 2**31:
        raise ValueError("a document has 2**31 tokens or more, which Megatron's index cannot hold")

    def write_index(path: Path) -> None:
        header = _HEADER.pack(_MAGIC, 1, _DTYPE_CODES[dtype.name], len(ends), len(ends) + 1)
        offsets = (ends - lengths) * dtype.itemsize
        firsts = np.arange(len(ends) + 1, dtype="<i8")
        writing.write_arrays(path, header, [lengths.astype("<i4"), offsets, firsts])

    prefix = re.sub(r"\.(bin|idx)$", "", name or "train")
    return [
        OutputFile(f"{prefix}.idx", write_index),
        writing.ids_file(f"{prefix}.bin", store, dtype, 0, store.size),
    ]
