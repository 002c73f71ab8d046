"""A store's rows as a loader reads them, from a disk or from a bucket."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._store.data import StoreData
from tokmill._store.documents import token_stream
from tokmill._store.files import Stream
from tokmill._store.remote import Download, Range, RemoteStream

# Rows of a store in a bucket. The order is arithmetic, so the coming batches are fetched ahead.
#
# A row is filled by the same native code as a local one, from a stream of only its own segments.

Arrays = tuple[NDArray[Any], ...]

_ROWS_AHEAD = 256  # several times the requests that are under way at once
_LEAST_BATCHES_AHEAD = 2


class _ComingRow(NamedTuple):
    rows: RemoteRows
    segments: list[Range]
    download: Download


class RemoteRows:
    """Stands for the extension's Rows."""

    def __init__(
        self, tokens: RemoteStream, loss_mask: _native.TokenStream | None, layout: _native.Rows
    ) -> None:
        """`layout` has no tokens, and tells only where each row's segments are."""
        self._tokens, self._loss_mask, self.segments = tokens, loss_mask, layout.segments

    def request(self, rows: Sequence[int]) -> list[_ComingRow]:
        segments = [self.segments(row) for row in rows]
        download = self._tokens.request([segment for row in segments for segment in row])
        return [_ComingRow(self, row, download) for row in segments]

    def fill(self, row: _ComingRow, filling: _native.RowWriter) -> Arrays:
        pieces: list[Any] = [row.download.take(*segment) for segment in row.segments]
        tokens, mask = token_stream(pieces, self._tokens.dtype), self._loss_mask
        if mask is not None:
            mask = token_stream([mask.copy(*each) for each in row.segments], np.dtype(np.uint8))
        packing = _native.Packing.of_one_row([length for _, length in row.segments])
        return _native.Rows.of_packing(tokens, mask, packing).read([0], filling)

    def read(self, rows: Sequence[int], filling: _native.RowWriter) -> Arrays:
        return _stacked([self.fill(row, filling) for row in self.request(rows)], filling)


AnyRows = _native.Rows | RemoteRows


def rows_over(
    tokens: Stream,
    loss_mask: _native.TokenStream | None,
    lay_out: Callable[[_native.TokenStream], _native.Rows],
) -> AnyRows:
    """`lay_out` makes the rows of a mapped stream."""
    if isinstance(tokens, _native.TokenStream):
        return lay_out(tokens)
    assert isinstance(tokens, RemoteStream)
    return RemoteRows(tokens, loss_mask, lay_out(token_stream([], tokens.dtype)))


def packed_rows(store: StoreData, packing: _native.Packing) -> AnyRows:
    mask = store.mapped_loss_mask
    return rows_over(
        store.tokens, mask, lambda tokens: _native.Rows.of_packing(tokens, mask, packing)
    )


def _stacked(rows: list[Arrays], filling: _native.RowWriter) -> Arrays:
    if not rows:
        nothing = token_stream([], np.dtype(np.uint8))
        return _native.Rows.of_windows(nothing, None, 1, 1, np.empty(0, np.int64)).read([], filling)
    return tuple(np.concatenate(arrays) for arrays in zip(*rows, strict=True))


class RemoteSampler:
    """Stands for the extension's Sampler, when any of the stores is in a bucket."""

    def __init__(
        self, sets: Sequence[AnyRows], schedule: _native.Schedule, filling: _native.RowWriter
    ) -> None:
        self._sets, self._schedule, self._filling = sets, schedule, filling
        self._coming: dict[int, _ComingRow | None] = {}  # by sample. A local row needs nothing
        self._process = os.getpid()

    def batch(self, first: int, rows: int, next_first: int) -> Arrays:
        if self._process != os.getpid():  # the parent's threads did not come along
            self._coming, self._process = {}, os.getpid()
        ahead = max(_LEAST_BATCHES_AHEAD, _ROWS_AHEAD // max(rows, 1))
        starts = range(first, first + (ahead + 1) * (next_first - first), next_first - first or 1)
        self._coming = {
            sample: row for sample, row in self._coming.items() if first <= sample < starts.stop
        }
        for start in starts or [first]:
            if start not in self._coming or start + rows - 1 not in self._coming:
                self._request(range(start, start + rows))
        try:
            return _stacked(
                [self._take(each) for each in range(first, first + rows)], self._filling
            )
        except BaseException:
            self._cancel()
            raise

    def _cancel(self) -> None:
        """Or they would hold up other requests. A forked process leaves its parent's alone."""
        for row in filter(None, self._coming.values() if self._process == os.getpid() else ()):
            row.download.cancel()
        self._coming = {}

    def __del__(self) -> None:
        self._cancel()

    def _request(self, samples: range) -> None:
        by_set: dict[int, dict[int, int]] = {}
        for sample in samples:
            if sample not in self._coming:
                number, row = self._schedule.pick(sample)
                by_set.setdefault(number, {})[sample] = row
        for number, rows in by_set.items():
            source = self._sets[number]
            if isinstance(source, RemoteRows):
                self._coming.update(zip(rows, source.request(list(rows.values())), strict=True))
            else:
                self._coming.update(dict.fromkeys(rows))

    def _take(self, sample: int) -> Arrays:
        if sample not in self._coming:
            self._request(range(sample, sample + 1))
        if (coming := self._coming.pop(sample)) is not None:
            return coming.rows.fill(coming, self._filling)
        number, row = self._schedule.pick(sample)
        return self._sets[number].read([row], self._filling)


def sampler_of(
    sets: Sequence[AnyRows], schedule: _native.Schedule, filling: _native.RowWriter
) -> _native.Sampler | RemoteSampler:
    mapped = [rows for rows in sets if isinstance(rows, _native.Rows)]
    if len(mapped) == len(sets):
        return _native.Sampler(mapped, schedule, filling)
    return RemoteSampler(sets, schedule, filling)


# What a loader needs of a store's windows, or of its whole documents.


class Shape(Protocol):
    """How a store is cut into rows."""

    def settings(self) -> Json:
        """States hold these, under the names of the public arguments."""

    def with_settings(self, settings: Mapping[str, Any]) -> Shape:
        """Takes those of the settings that it has."""

    def rows_of(self, store: Any, appended_at: tuple[int, ...] = ()) -> Rows:
        """The shards before each of `appended_at` keep the rows that they had by themselves."""


class Rows(Protocol):
    """One store's windows, or its documents."""

    data: Any
    shape: Any
    count: int
    stride: int  # from one row's first token to the next one's, or 0 if that varies
    tokens_per_row: float  # on average, besides padding
    appended_at: tuple[int, ...]
    native: AnyRows

    def fingerprint(self) -> str: ...
