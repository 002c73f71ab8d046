"""Checking that another tool's ids suit a tokenizer, in a time that does not grow with a file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._store.layout import Layout, token_stream
from tokmill._store.other_tools import bare
from tokmill.core import Encoding

SAMPLED_TOKENS = 1 << 24
_SAMPLED_RUNS = 256
_SHORTEST_RUN = 1024
_FEWEST_TO_TELL_WIDTH = 8  # "Hi! Bye!" has a zero after each word in GPT-2's ids


def check_ids(files: list[Path], layouts: list[Layout], encoding: Encoding) -> None:
    """Raises if a sample has an id that the tokenizer lacks, or looks like halves of wider ids."""
    reads_all = sum(layout_size(layout) for layout in layouts) <= SAMPLED_TOKENS
    runs = max(_SAMPLED_RUNS // len(files), 2)
    run_size = max(SAMPLED_TOKENS // len(files) // runs, _SHORTEST_RUN)
    for file, layout in zip(files, layouts, strict=True):
        size = layout_size(layout)
        sample = list(_sample(layout, runs, size if reads_all else run_size))
        for start, ids in sample:
            _refuse_unknown_ids(file, layout, start, ids, encoding)
        if layout.format == "bare" and size % 2 == 0 and size >= _FEWEST_TO_TELL_WIDTH:
            _refuse_halves(file, [ids for _, ids in sample], encoding)


def layout_size(layout: Layout) -> int:
    return sum(map(len, layout.extents)) // layout.dtype.itemsize


def _sample(layout: Layout, runs: int, run_size: int) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields evenly spaced runs from the first id to the last. Each starts at an even position."""
    size, stream = layout_size(layout), token_stream(layout.extents, layout.dtype)
    if size > runs * run_size:
        for run in range(runs):
            start = (size - run_size) * run // (runs - 1)
            first = start - start % 2
            yield first, stream.copy(first, start + run_size - first).view(layout.dtype)
    elif size:
        yield 0, stream.copy(0, size).view(layout.dtype)


def _refuse_unknown_ids(
    file: Path, layout: Layout, start: int, ids: NDArray[Any], encoding: Encoding
) -> None:
    for place in (int(ids.argmax()), int(ids.argmin())):
        if not 0 <= int(ids[place]) < encoding.n_vocab:
            cure = "give the tokenizer that made it as `encoding=`"
            if layout.format == "bare":
                cure = f"check `dtype=` ({bare.advice_for(encoding)}), and {cure}"
            raise ValueError(
                f"{file}, read as {ids.dtype}, has the id {ids[place]} at position "
                f"{start + place}, which {encoding.name} lacks: its ids are below "
                f"{encoding.n_vocab}; {cure}"
            )


def _refuse_halves(file: Path, sample: list[NDArray[Any]], encoding: Encoding) -> None:
    """The upper half of a wide id is tiny, and its lower half seldom is."""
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
