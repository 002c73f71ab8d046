"""HDF5 with a one-dimensional dataset named `tokens`. h5py finds the bytes, and they are mapped."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.optional import import_extra
from tokmill._store.documents import Layout
from tokmill._store.other_tools import writing
from tokmill._store.other_tools.writing import ExportSource, OutputFile

MAGIC = b"\x89HDF\r\n\x1a\n"
_CHUNK_TOKENS = 1 << 20


def _byte_ranges(dataset: Any) -> list[tuple[int, int]]:
    """Returns the start and end in the file of each contiguous run of the dataset's bytes."""
    id_size = dataset.dtype.itemsize
    size = dataset.size * id_size
    if dataset.id.get_create_plist().get_nfilters():
        raise ValueError(
            "its tokens are compressed and cannot be mapped; `h5repack -f NONE` undoes that"
        )
    chunks: list[Any] = []
    if dataset.chunks is not None:
        dataset.id.chunk_iter(chunks.append)
        found = sorted((c.chunk_offset[0] * id_size, c.byte_offset, c.size) for c in chunks)
    else:
        offset = dataset.id.get_offset()
        found = [] if offset is None else [(0, offset, size)]
    ranges: list[tuple[int, int]] = []
    covered = 0
    for position, offset, length in found:
        if position != covered:
            break
        length = min(length, size - covered)  # the last chunk is padded
        start = ranges.pop()[0] if ranges and ranges[-1][1] == offset else offset
        ranges.append((start, offset + length))
        covered += length
    if covered != size:
        raise ValueError("some of its tokens were never written, or are not kept in this file")
    return ranges


def _missing_base(file: Any, dataset: Any, data: NDArray[np.uint8]) -> int:
    """Returns what to add to chunk offsets. Older libraries count from the user block's end."""
    if dataset.chunks is None or not file.userblock_size or not dataset.size:
        return 0
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    probes = [
        (c.byte_offset, dataset.id.read_direct_chunk(c.chunk_offset)[1])
        for c in (chunks[0], chunks[-1])
    ]
    for base in (0, int(file.userblock_size)):
        if all(
            data[base + at : base + at + len(expected)].tobytes() == expected
            for at, expected in probes
        ):
            return base
    raise ValueError("its chunks are not where it says")


def read(path: Path) -> Layout:
    h5py = import_extra("h5py", "data", "reading HDF5")
    data = _native.map_file(path)
    try:
        with h5py.File(path, "r") as file:
            is_here = isinstance(file.get("tokens", getlink=True), h5py.HardLink)
            dataset = file["tokens"] if is_here else None
            if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 1:
                raise ValueError(
                    f"it has no one-dimensional dataset 'tokens' (there are: {list(file)})"
                )
            dtype, ranges = dataset.dtype, _byte_ranges(dataset)
            data = data[_missing_base(file, dataset, data) :]
    except (OSError, RuntimeError, KeyError, TypeError) as error:  # h5py raises all four
        raise ValueError(f"it is truncated, damaged or not HDF5 ({error})") from error
    if any(not 0 <= start <= end <= len(data) for start, end in ranges):
        raise ValueError("its tokens lie past the end of the file")
    return Layout("hdf5", dtype, [data[start:end] for start, end in ranges])


class _DeferredErrorFile(io.FileIO):
    """A file that records a write error instead of raising it, since HDF5 would crash on one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self.failure is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


def plan(store: ExportSource, name: str | None) -> list[OutputFile]:
    return [OutputFile(name or "train.h5", partial(_write, store), partial(_check, store))]


def _check(store: ExportSource) -> None:
    import_extra("h5py", "data", "writing HDF5")
    writing.check_fit(store, np.int32, 0, store.size)


def _write(store: ExportSource, path: Path) -> None:
    h5py = import_extra("h5py", "data", "writing HDF5")
    size, position = store.size, 0
    with _DeferredErrorFile(path, "w+") as target:
        with h5py.File(target, "w") as file:
            chunk = min(max(size, 1024), _CHUNK_TOKENS)
            tokens = file.create_dataset(
                "tokens", (size,), "<i4", maxshape=(None,), chunks=(chunk,)
            )
            for block in writing.blocks_as(store, np.int32, 0, size):
                tokens[position : position + len(block)] = block
                position += len(block)
                if target.failure is not None:
                    break
        if target.failure is not None:
            raise target.failure
