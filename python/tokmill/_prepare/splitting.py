"""Which documents are held out for validation."""

from __future__ import annotations

import zlib
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._prepare.encoded import Encoded
from tokmill._prepare.job import Job

CHECKED_TOKENS = 1 << 16  # of a document: its side must be known before all of it is read


def scrambled(seed: int, stream: int, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Returns a random number for each key. Different keys never get the same."""
    mixed = np.zeros(len(keys), dtype=np.uint64)
    values: list[Any] = [np.uint64(seed), np.uint64(stream), keys]
    for value in values:
        mixed = (mixed ^ value) + np.uint64(0x9E3779B97F4A7C15)  # and then SplitMix64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def _chosen(job: Job, part: int, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return scrambled(job.seed, part, keys) < np.uint64(int(job.validation * 2**64))


def checksums_of(encoded: Encoded) -> NDArray[np.uint64]:
    if encoded.checksums is not None:
        return encoded.checksums
    ids, spans = encoded.ids.data, pairwise(accumulate(encoded.lengths.tolist(), initial=0))
    found = [zlib.crc32(ids[start : min(end, start + CHECKED_TOKENS)]) for start, end in spans]
    return np.array(found, np.uint64)


class Splitter:
    """Takes one part's documents in order. A huge one comes in several batches."""

    def __init__(self, job: Job, part: int) -> None:
        self._job, self._part, self._records = job, part, 0
        self._short_start: Encoded | None = None  # of a document, too little to judge it by
        self._side_so_far: NDArray[np.bool_] | None = None  # of a document that goes on

    def sides_of(self, encoded: Encoded) -> tuple[Encoded, NDArray[np.bool_]] | None:
        """Returns the documents that can be judged now, and whether each is held out."""
        if not self._job.validation:
            return encoded, np.zeros(len(encoded.lengths), bool)
        if self._short_start is not None:
            ids = np.concatenate([self._short_start.ids, encoded.ids])
            encoded = replace(encoded, ids=ids, lengths=np.array([len(ids)]), checksums=None)
            self._short_start = None
        is_short_start = not encoded.ends_document and len(encoded.ids) < CHECKED_TOKENS
        if self._job.is_split_by_content and self._side_so_far is None and is_short_start:
            self._short_start = encoded
            return None
        held_out = self._held_out(encoded) if self._side_so_far is None else self._side_so_far
        self._side_so_far = None if encoded.ends_document else held_out
        self._records += encoded.count_of_records
        return encoded, held_out

    def _held_out(self, encoded: Encoded) -> NDArray[np.bool_]:
        """A record's documents go together, since each holds the start of the next."""
        lasts = np.flatnonzero(encoded.ends_of_records())
        if self._job.is_split_by_content:
            held_out = _chosen(self._job, 0, checksums_of(encoded)[lasts])
        else:
            positions = np.arange(self._records, self._records + len(lasts), dtype=np.uint64)
            held_out = _chosen(self._job, self._part, positions)
        return held_out.repeat(np.diff(lasts, prepend=-1))
