"""What the export formats share: the list of files to write, and narrowing ids safely."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SHARD_TOKENS = 10**8

# Stands in for an export's first file in a bucket until the rest are there. It has no format's
# header, and its length is odd, so that it is no whole number of ids either.
PLACEHOLDER = b"tokmill: this export is unfinished\n"


@dataclass
class ExportSource:
    """What the export formats need of the store that is being exported."""

    size: int
    is_validation: bool
    loss_mask: Callable[[int, int], NDArray[np.uint8]] | None  # from a start to a stop
    validation: ExportSource | None
    tokenizer_dtype: str | None  # the narrowest for its tokenizer's ids, if that is known
    blocks: Callable[[int, int | None], Iterator[NDArray[Any]]]  # from a start to a stop
    document_ends: Callable[[], NDArray[np.int64]]


@dataclass
class OutputFile:
    """A file that an export is going to write."""

    name: str
    write: Callable[[Path], None]
    check: Callable[[], None] | None = None  # raises what `write` would about the ids


def shards(store: ExportSource, name: str | None, suffix: str) -> Iterator[tuple[str, int, int]]:
    """Yields each file's name and range: one file if it is named, and else numbered shards."""
    if name is not None:
        yield name, 0, store.size
        return
    for number, start in enumerate(range(0, max(store.size, 1), SHARD_TOKENS)):
        yield f"train_{number:06}{suffix}", start, min(start + SHARD_TOKENS, store.size)


def narrowest_dtype(store: ExportSource, wide: DTypeLike) -> np.dtype[Any]:
    """Returns uint16 if the ids fit it, and else `wide`.

    The tokenizer's ids decide if the tokenizer is known. Otherwise the store is scanned.
    """
    if store.tokenizer_dtype is None:
        fits = all(block.max() < 1 << 16 for block in store.blocks(0, None))
    else:
        fits = store.tokenizer_dtype == "uint16"
    return np.dtype(np.uint16 if fits else wide)


def blocks_as(
    store: ExportSource, dtype: DTypeLike, start: int, stop: int
) -> Iterator[NDArray[Any]]:
    """Yields a range's ids as `dtype`. Raises ValueError for an id that does not fit."""
    for block in store.blocks(start, stop):
        converted = block.astype(dtype, copy=False)
        if converted is not block:
            wrong = np.flatnonzero(converted != block)
            if wrong.size:
                raise ValueError(
                    f"the id {block[wrong[0]]} at position {start + wrong[0]} does not fit "
                    f"{converted.dtype}, which this format needs; choose another `format=`"
                )
        start += len(block)
        yield converted


def check_fit(store: ExportSource, dtype: DTypeLike, start: int, stop: int) -> None:
    first = next(store.blocks(start, start + 1), None)
    if first is not None and not np.can_cast(first.dtype, dtype):
        for _ in blocks_as(store, dtype, start, stop):
            pass


def ids_file(
    name: str, store: ExportSource, dtype: DTypeLike, start: int, stop: int, header: bytes = b""
) -> OutputFile:
    def write(path: Path) -> None:
        write_arrays(path, header, blocks_as(store, dtype, start, stop))

    return OutputFile(name, write, partial(check_fit, store, dtype, start, stop))


def write_arrays(path: Path, header: bytes, arrays: Iterable[NDArray[Any]]) -> None:
    with path.open("wb") as file:
        file.write(header)
        file.writelines(array.data for array in arrays)
