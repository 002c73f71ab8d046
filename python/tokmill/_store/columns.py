"""Column: a field that `keep=` stored beside the documents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, overload

import numpy as np

from tokmill._corpus.values import values_in
from tokmill._store.manifest import column_arrays
from tokmill._store.tokmill_data import TokmillData

_VALUES_AT_ONCE = 1 << 14


class Column(Sequence[Any]):
    """A kept field: a value for each document, read when it is asked for."""

    def __init__(self, data: TokmillData, name: str) -> None:
        self._data = data
        self._name = name
        self._values, self._ends = column_arrays(data.manifest.columns.index(name))

    def __len__(self) -> int:
        return len(self._data.documents)

    def __repr__(self) -> str:
        return f"<Column {self._name!r}: {len(self):,} values>"

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return next(self._between(index, 1))
        wanted = range(len(self))[index]
        if abs(wanted.step) > _VALUES_AT_ONCE:
            return [self[document] for document in wanted]
        if not wanted:
            return []
        ascending = wanted if wanted.step > 0 else wanted[::-1]
        between = self._between(ascending.start, ascending[-1] - ascending.start + 1)
        values = list(islice(between, 0, None, ascending.step))
        return values if wanted.step > 0 else values[::-1]

    def __iter__(self) -> Iterator[Any]:
        return self._between(0, len(self))

    def _between(self, document: int, count: int) -> Iterator[Any]:
        while count > 0:
            shard, first = self._data.documents.shard_of(document)
            taken = min(count, _VALUES_AT_ONCE, self._data.shards[shard].documents - first)
            yield from self._read(shard, first, first + taken)
            document, count = document + taken, count - taken

    def _read(self, number: int, first: int, stop: int) -> list[Any]:
        files, split = self._data.files, self._data.split
        shard = self._data.shards[number]
        data = files.read(shard.file(split, self._ends), 8 * max(first - 1, 0), 8 * stop)
        ends = np.frombuffer(data, np.int64)
        file = shard.file(split, self._values)
        start = int(ends[0]) if first else 0
        end = int(ends[-1])
        if 0 <= start <= end <= (file.size or 0):
            lines = files.read(file, start, end)
            with suppress(ValueError, RecursionError):
                values = values_in(lines)
                if len(values) == stop - first:
                    return values
        raise files.error_for(file, "is damaged")
