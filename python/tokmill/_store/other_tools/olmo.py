"""OLMo's fine-tuning data: bare ids and masks named .npy, and a .csv.gz of each document's span."""

from __future__ import annotations

import gzip
import io
import itertools
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._store.documents import DocumentEnds
from tokmill._store.other_tools import names, writing
from tokmill._store.other_tools.writing import ExportSource, OutputFile

_MASK_BLOCK = 1 << 22
_LINES_AT_ONCE = 1 << 16


def document_finder(ids: Path, size: int) -> Callable[[], DocumentEnds] | None:
    """Returns a function that reads the index beside a file of `size` ids, if there is one."""
    name = names.olmo_index_name(ids.name)
    if name is None:
        return None
    path = ids.with_name(name)
    if not path.is_file():
        return None
    index = _native.map_file(path)  # now, in case it is replaced

    def find_documents() -> DocumentEnds:
        try:
            starts, ends = _spans(gzip.decompress(index.tobytes()))
        except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
            raise ValueError(f"{path} is damaged ({error}); restore it") from error
        edges = np.concatenate([[0], ends])
        if (starts != edges[:-1]).any() or (ends < starts).any() or edges[-1] != size:
            raise ValueError(
                f"{path}: its documents do not lie end to end over the {size} tokens of "
                f"{ids.name}; check `dtype=`, or restore it"
            )
        return [(size, edges[1:])]

    return find_documents


def _spans(text: bytes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if not text.strip():
        return np.empty(0, np.int64), np.empty(0, np.int64)
    table = np.loadtxt(io.BytesIO(text), np.int64, delimiter=",", usecols=(0, 1), ndmin=2)
    return table[:, 0], table[:, 1]


def plan(store: ExportSource, name: str | None) -> list[OutputFile]:
    """Returns the files to write. `name` is unused, since this format is always a folder."""
    dtype = writing.narrowest_dtype(store, np.uint32)
    files = []
    for number, edges in enumerate(_parts(store)):
        part = f"part_{number:04}"
        start, stop = int(edges[0]), int(edges[-1])
        files.append(writing.ids_file(f"token_ids_{part}.npy", store, dtype, start, stop))
        files.append(OutputFile(f"token_ids_{part}.csv.gz", partial(_write_index, edges)))
        if store.loss_mask is not None:
            write = partial(_write_mask, store.loss_mask, start, stop)
            files.append(OutputFile(f"labels_mask_{part}.npy", write))
    return files


def _parts(store: ExportSource) -> Iterator[NDArray[np.int64]]:
    """Yields each part's document boundaries. OLMo packs a part alone, so no document is cut."""
    edges = np.unique(np.concatenate([[0], store.document_ends()]))  # OLMo refuses empty documents
    first, end = 0, len(edges) - 1
    if end == 0:
        yield edges
    while first < end:
        last = int(edges.searchsorted(edges[first] + writing.SHARD_TOKENS, "right")) - 1
        last = max(last, first + 1)
        yield edges[first : last + 1]
        first = last


def _write_index(edges: NDArray[np.int64], path: Path) -> None:
    # With no name or time in its header, equal exports have equal bytes.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) as file:
        for first in range(0, len(edges) - 1, _LINES_AT_ONCE):
            chunk = (edges[first : first + _LINES_AT_ONCE + 1] - edges[0]).tolist()
            file.write(b"".join(b"%d,%d\n" % span for span in itertools.pairwise(chunk)))


def _write_mask(
    loss_mask: Callable[[int, int], NDArray[np.uint8]], start: int, stop: int, path: Path
) -> None:
    blocks = (loss_mask(at, min(at + _MASK_BLOCK, stop)) for at in range(start, stop, _MASK_BLOCK))
    writing.write_arrays(path, b"", (block != 0 for block in blocks))
