"""What a loader needs of a store's rows (Shape and Rows), and the reading of rows from a bucket.

The order is known in advance, so a bucket's rows are prefetched. A fetched row is written by the
same native code as a local one, from a stream that holds only that row's segments.
"""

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
from tokmill._store.remote import Download, RemoteStream, TokenRange

Arrays = tuple[NDArray[Any], ...]

_ROWS_AHEAD = 256  # several times the requests that are under way at once
_MIN_BATCHES_AHEAD = 2


class Shape(Protocol):
    """How a store is cut into rows."""

    def settings(self) -> Json:
        """Returns what a state saves of the shape, under the names of the public arguments."""

    def with_settings(self, settings: Mapping[str, Any]) -> Shape:
        """Returns a copy with those of `settings` that apply to this shape."""

    def rows_of(self, store: Any, appended_at: tuple[int, ...] = ()) -> Rows:
        """Returns a store's rows. Appending at `appended_at` leaves earlier shards' rows alone."""


class Rows(Protocol):
    """One store's rows: windows, or whole documents."""

    data: Any
    shape: Any
    count: int
    stride: int  # from one row's first token to the next one's, or 0 if that varies
    tokens_per_row: float  # on average, besides padding
    appended_at: tuple[int, ...]
    native: AnyRows

    def fingerprint(self) -> str: ...


class _PendingRow(NamedTuple):
    """A row whose tokens have been requested."""

    rows: RemoteRows
    segments: list[TokenRange]
    download: Download


class RemoteRows:
    """The counterpart of `_native.Rows` for a store in a bucket."""

    def __init__(
        self, tokens: RemoteStream, loss_mask: _native.TokenStream | None, layout: _native.Rows
    ) -> None:
        """`layout` has no tokens, and tells only where each row's segments are."""
        self._tokens = tokens
        self._loss_mask = loss_mask
        self.segments = layout.segments

    def request(self, rows: Sequence[int]) -> list[_PendingRow]:
        segments = [self.segments(row) for row in rows]
        download = self._tokens.request([segment for row in segments for segment in row])
        return [_PendingRow(self, row, download) for row in segments]

    def fill(self, row: _PendingRow, writer: _native.RowWriter) -> Arrays:
        pieces: list[Any] = [row.download.take(*segment) for segment in row.segments]
        tokens = token_stream(pieces, self._tokens.dtype)
        mask = self._loss_mask
        if mask is not None:
            mask = token_stream([mask.copy(*each) for each in row.segments], np.dtype(np.uint8))
        packing = _native.Packing.of_one_row([length for _, length in row.segments])
        return _native.Rows.of_packing(tokens, mask, packing).read([0], writer)

    def read(self, rows: Sequence[int], writer: _native.RowWriter) -> Arrays:
        return _stacked([self.fill(row, writer) for row in self.request(rows)], writer)


AnyRows = _native.Rows | RemoteRows


def rows_over(
    tokens: Stream,
    loss_mask: _native.TokenStream | None,
    lay_out: Callable[[_native.TokenStream], _native.Rows],
) -> AnyRows:
    """Returns the rows of a local or remote stream. `lay_out` makes them for a mapped one."""
    if isinstance(tokens, _native.TokenStream):
        return lay_out(tokens)
    assert isinstance(tokens, RemoteStream)
    return RemoteRows(tokens, loss_mask, lay_out(token_stream([], tokens.dtype)))


def packed_rows(store: StoreData, packing: _native.Packing) -> AnyRows:
    mask = store.mapped_loss_mask
    return rows_over(
        store.tokens, mask, lambda tokens: _native.Rows.of_packing(tokens, mask, packing)
    )


def _stacked(rows: list[Arrays], writer: _native.RowWriter) -> Arrays:
    if not rows:
        nothing = token_stream([], np.dtype(np.uint8))
        return _native.Rows.of_windows(nothing, None, 1, 1, np.empty(0, np.int64)).read([], writer)
    return tuple(np.concatenate(arrays) for arrays in zip(*rows, strict=True))


class _RemoteSampler:
    """The counterpart of `_native.Sampler`, for when any of the stores is in a bucket."""

    def __init__(
        self, store_rows: Sequence[AnyRows], picker: _native.RowPicker, writer: _native.RowWriter
    ) -> None:
        self._store_rows = store_rows
        self._picker = picker
        self._writer = writer
        self._pending: dict[int, _PendingRow | None] = {}  # by sample; None for a local row
        self._pid = os.getpid()

    def batch(self, first: int, rows: int, next_first: int) -> Arrays:
        if self._pid != os.getpid():  # a forked process lacks its parent's threads
            self._pending, self._pid = {}, os.getpid()
        ahead = max(_MIN_BATCHES_AHEAD, _ROWS_AHEAD // max(rows, 1))
        starts = range(first, first + (ahead + 1) * (next_first - first), next_first - first or 1)
        self._pending = {
            sample: row for sample, row in self._pending.items() if first <= sample < starts.stop
        }
        for start in starts or [first]:
            if start not in self._pending or start + rows - 1 not in self._pending:
                self._request(range(start, start + rows))
        try:
            return _stacked([self._take(each) for each in range(first, first + rows)], self._writer)
        except BaseException:
            self._cancel()
            raise

    def _cancel(self) -> None:
        """Cancels the pending downloads, which would delay other requests.

        A forked process leaves its parent's downloads alone.
        """
        if self._pid == os.getpid():
            for row in filter(None, self._pending.values()):
                row.download.cancel()
        self._pending = {}

    def __del__(self) -> None:
        self._cancel()

    def _request(self, samples: range) -> None:
        by_store: dict[int, dict[int, int]] = {}
        for sample in samples:
            if sample not in self._pending:
                number, row = self._picker.pick(sample)
                by_store.setdefault(number, {})[sample] = row
        for number, rows in by_store.items():
            source = self._store_rows[number]
            if isinstance(source, RemoteRows):
                self._pending.update(zip(rows, source.request(list(rows.values())), strict=True))
            else:
                self._pending.update(dict.fromkeys(rows))

    def _take(self, sample: int) -> Arrays:
        if sample not in self._pending:
            self._request(range(sample, sample + 1))
        if (pending := self._pending.pop(sample)) is not None:
            return pending.rows.fill(pending, self._writer)
        number, row = self._picker.pick(sample)
        return self._store_rows[number].read([row], self._writer)


def sampler_of(
    store_rows: Sequence[AnyRows], picker: _native.RowPicker, writer: _native.RowWriter
) -> _native.Sampler | _RemoteSampler:
    mapped = [rows for rows in store_rows if isinstance(rows, _native.Rows)]
    if len(mapped) == len(store_rows):
        return _native.Sampler(mapped, picker, writer)
    return _RemoteSampler(store_rows, picker, writer)
