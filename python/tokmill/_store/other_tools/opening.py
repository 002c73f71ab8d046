"""`open_files`: detects other tools' token file formats, checks the ids, and joins the files."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokmill._base.checked_json import check_not_lfs_pointer, errors_naming
from tokmill._store.documents import Layout, token_stream
from tokmill._store.other_tools import bare, datatrove, hdf5, llmc, loss_masks, megatron, npy, olmo
from tokmill._store.other_tools.finding import token_files
from tokmill._store.other_tools.writing import PLACEHOLDER
from tokmill.core import Encoding

# Only a sample of the ids is checked against the tokenizer, so that large files open quickly.
SAMPLED_TOKENS = 1 << 24
_SAMPLED_RUNS = 256
_SHORTEST_RUN = 1024
# A shorter file may look like wider ids by chance: in GPT-2, "!" is 0, as in "Hi! Bye!".
_MIN_IDS_TO_CHECK_WIDTH = 8


def open_files(paths: list[Path], dtype: DTypeLike | None, encoding: Encoding | None) -> Layout:
    """Maps the files that these absolute paths and patterns stand for."""
    files = token_files(paths)
    if not files:
        raise ValueError("no token files were given")
    before = _file_versions(files)
    for file in files:
        _check_export_finished(file)
    layouts = [_open_file(file, dtype, encoding) for file in files]
    if _file_versions(token_files(paths)) != before:
        raise ValueError(f"{paths[0]} was being written while it was opened; open it again")
    # A worker with no input leaves an empty shard, which may not show its type or have a mask.
    kept = [number for number, layout in enumerate(layouts) if _token_count(layout)] or [0]
    files = [files[number] for number in kept]
    layouts = [layouts[number] for number in kept]
    _check_alike(files, layouts)
    if encoding is not None:
        _check_ids(files, layouts, encoding)
    return _joined(layouts)


def _token_count(layout: Layout) -> int:
    return sum(map(len, layout.extents)) // layout.dtype.itemsize


def _file_versions(files: list[Path]) -> list[tuple[Path, int, int]]:
    statuses = [(file, file.stat()) for file in files]
    return [(file, status.st_ino, status.st_mtime_ns) for file, status in statuses]


def _check_export_finished(file: Path) -> None:
    for path in (file, file.with_suffix(".idx")):
        is_that_size = path.is_file() and path.stat().st_size == len(PLACEHOLDER)
        if is_that_size and path.read_bytes() == PLACEHOLDER:
            raise ValueError(
                f"{path} is the placeholder of an unfinished export; run the export again, "
                "and copy its files when it has finished"
            )


def _open_file(path: Path, dtype: DTypeLike | None, encoding: Encoding | None) -> Layout:
    mask_path = loss_masks.path_beside(path)
    mask = None if mask_path is None else loss_masks.read(mask_path)
    layout = _open_ids(path, dtype, encoding, None if mask is None else len(mask))
    if layout.dtype.kind not in "iu" or not layout.dtype.isnative:
        raise ValueError(f"{path} holds {layout.dtype.str}, not little-endian integers")
    size = _token_count(layout)
    if mask is not None:
        if len(mask) != size:
            raise ValueError(
                f"{path} has {size} {layout.dtype} ids, and its loss mask {mask_path} has "
                f"{len(mask)} values; check `dtype=`, or restore the file that is cut short"
            )
        layout.loss_mask = [mask]
    layout.find_documents = layout.find_documents or olmo.document_finder(path, size)
    return layout


def _open_ids(
    path: Path, dtype: DTypeLike | None, encoding: Encoding | None, mask_size: int | None
) -> Layout:
    with path.open("rb") as file:
        head = file.read(1024)
    check_not_lfs_pointer(head, path)
    head = head[:8]
    with errors_naming(path):
        if head.startswith(npy.MAGIC):  # dolma's .npy files are bare
            return npy.read(path)
        if head == hdf5.MAGIC or path.suffix.lower() in (".h5", ".hdf5"):
            return hdf5.read(path)
        if llmc.is_header(head):
            return llmc.read(path)
        if datatrove.has_index(path):
            return datatrove.read(path, dtype)
        if megatron.has_index(path):
            return megatron.read(path)
        return bare.read(path, dtype, encoding, mask_size)


def _check_alike(files: list[Path], layouts: list[Layout]) -> None:
    first = layouts[0]
    for file, layout in zip(files, layouts, strict=True):
        if layout.dtype != first.dtype:
            raise ValueError(f"{file} holds {layout.dtype}, but {files[0]} holds {first.dtype}")
        if (layout.loss_mask is None) != (first.loss_mask is None):
            masked, unmasked = (files[0], file) if layout.loss_mask is None else (file, files[0])
            raise ValueError(
                f"{masked} has a loss mask beside it, and {unmasked} has none; restore the "
                "missing mask, or open the two kinds separately"
            )


def _joined(layouts: list[Layout]) -> Layout:
    extents = [extent for layout in layouts for extent in layout.extents]
    joined = Layout(layouts[0].format, layouts[0].dtype, extents)
    finders = [layout.find_documents for layout in layouts if layout.find_documents]
    if len(finders) == len(layouts):
        joined.find_documents = lambda: [shard for find in finders for shard in find()]
    if layouts[0].loss_mask is not None:
        joined.loss_mask = [mask for layout in layouts for mask in layout.loss_mask or ()]
    return joined


def _check_ids(files: list[Path], layouts: list[Layout], encoding: Encoding) -> None:
    """Raises if a sample has an id that the tokenizer lacks, or looks like halves of wider ids."""
    reads_all = sum(_token_count(layout) for layout in layouts) <= SAMPLED_TOKENS
    runs = max(_SAMPLED_RUNS // len(files), 2)
    run_size = max(SAMPLED_TOKENS // len(files) // runs, _SHORTEST_RUN)
    for file, layout in zip(files, layouts, strict=True):
        size = _token_count(layout)
        sample = list(_sample(layout, runs, size if reads_all else run_size))
        for start, ids in sample:
            _check_ids_in_vocabulary(file, layout, start, ids, encoding)
        if layout.format == "bare" and size % 2 == 0 and size >= _MIN_IDS_TO_CHECK_WIDTH:
            _check_id_width(file, [ids for _, ids in sample], encoding)


def _sample(layout: Layout, runs: int, run_size: int) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields evenly spaced runs from the first id to the last. Each starts at an even position."""
    size = _token_count(layout)
    stream = token_stream(layout.extents, layout.dtype)
    if size > runs * run_size:
        for run in range(runs):
            start = (size - run_size) * run // (runs - 1)
            first = start - start % 2
            yield first, stream.copy(first, start + run_size - first).view(layout.dtype)
    elif size:
        yield 0, stream.copy(0, size).view(layout.dtype)


def _check_ids_in_vocabulary(
    file: Path, layout: Layout, start: int, ids: NDArray[Any], encoding: Encoding
) -> None:
    for index in (int(ids.argmax()), int(ids.argmin())):
        if not 0 <= int(ids[index]) < encoding.n_vocab:
            advice = "give the tokenizer that made it as `encoding=`"
            if layout.format == "bare":
                advice = f"check `dtype=` ({bare.dtype_advice(encoding)}), and {advice}"
            raise ValueError(
                f"{file}, read as {ids.dtype}, has the id {ids[index]} at position "
                f"{start + index}, which {encoding.name} lacks: its ids are below "
                f"{encoding.n_vocab}; {advice}"
            )


def _check_id_width(file: Path, sample: list[NDArray[Any]], encoding: Encoding) -> None:
    """Raises if the values look like the halves of wider ids.

    The upper half of a wide id is tiny, and its lower half seldom is.
    """
    bits = 8 * sample[0].itemsize
    largest_upper_half = (encoding.n_vocab - 1) >> bits
    if bits == 64 or any(int(ids[1::2].max()) > largest_upper_half for ids in sample):
        return
    lower_halves = np.concatenate([ids[::2] for ids in sample])
    if np.median(lower_halves) > largest_upper_half:
        raise ValueError(
            f"{file}, read as {lower_halves.dtype}, has a zero or nearly that after each id, "
            f"so its ids are wider; give `dtype='uint{2 * bits}'`"
        )
