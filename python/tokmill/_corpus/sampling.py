"""Reads the start of a corpus, for the commands that show or measure a little of it."""

from __future__ import annotations

from typing import Any

from tokmill._base.files import Paths
from tokmill._corpus.finding import find_inputs
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import detect_kind, last_line_start, read_batches
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import ReadStats


def sample_of(
    files: Paths, read_options: dict[str, Any], size: int, pipes: bool = True
) -> list[str]:
    """Returns the first documents, up to `size` bytes of them."""
    options = ReadOptions.of_keywords(read_options)
    sources = [source for found in find_inputs(files, options, ReadStats()) for source in found]
    sources = [source for source in sources if pipes or source.location.size is not None]
    return sample_from(sources, options, size)


def sample_from(sources: list[Source], options: ReadOptions, size: int) -> list[str]:
    options = detect_kind(sources, options)
    sample = []
    for batch in read_batches(sources, options, ReadStats(), last_line_start):
        for text in batch.texts():
            sample.append(text[:size].decode("utf-8", "ignore"))
            size -= len(text)
            if size <= 0:
                return sample
    return sample
