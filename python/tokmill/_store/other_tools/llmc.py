"""llm.c and modded-nanogpt: 256 int32 of header (magic, version, count), then the ids."""

import struct
from pathlib import Path

import numpy as np

from tokmill import _native
from tokmill._store.documents import Layout
from tokmill._store.other_tools import writing
from tokmill._store.other_tools.writing import ExportSource, OutputFile

_HEADER = struct.Struct("<3i1012x")
_KINDS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}


def is_header(head: bytes) -> bool:
    return any(head[:4] == struct.pack("<i", magic) for magic, _ in _KINDS.values())


def read(path: Path) -> Layout:
    data = _native.map_file(path)
    if len(data) < _HEADER.size:
        raise ValueError("this llm.c file is cut short in its header")
    magic, version, count = _HEADER.unpack_from(data.data)
    dtype = {kind: np.dtype(name) for name, kind in _KINDS.items()}.get((magic, version))
    if dtype is None:
        raise ValueError(f"version {version} of llm.c's format is not known")
    if len(data) != _HEADER.size + count * dtype.itemsize:
        raise ValueError(
            f"the header says {count} tokens, which its {len(data)} bytes do not match"
        )
    return Layout("llmc", dtype, [data[_HEADER.size :]])


def plan(store: ExportSource, name: str | None) -> list[OutputFile]:
    dtype = writing.narrowest_dtype(store, np.uint32)
    files = []
    for shard, start, stop in writing.shards(store, name, ".bin"):
        if stop - start >= 2**31:
            raise ValueError(
                "an llm.c file holds under 2**31 tokens; export to a folder for shards"
            )
        header = _HEADER.pack(*_KINDS[dtype.name], stop - start)
        files.append(writing.ids_file(shard, store, dtype, start, stop, header))
    return files
