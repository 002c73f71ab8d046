"""A table's documents. A column of text goes to the encoder as the buffers that it is."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tokmill._base.arrow_values import is_json, records_in, text_in
from tokmill._base.optional import import_extra
from tokmill._chat.records import KEYS, MESSAGES, has_chat_shape, usual_spelling
from tokmill._corpus import blocks
from tokmill._corpus.batch import Parcel, TextBatch
from tokmill._corpus.inputs import Input
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import Records
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.table_files import naming_damage, rows_of

_CONVERSATIONS_AT_ONCE = 512


def _path_to(field: str, columns: Any) -> list[int] | None:
    """Returns a column's index, and then those of the structs within it."""
    names = [column.name for column in columns]
    if field in names:
        return [names.index(field)]
    for index, column in enumerate(columns):
        if field.startswith(f"{column.name}.") and str(column.type).startswith("struct"):
            within = _path_to(field.removeprefix(f"{column.name}."), column.type)
            if within is not None:
                return [index, *within]
    return None


def _keys_of_chats(names: list[str]) -> list[str]:
    return [name for name in names if usual_spelling(name) in KEYS]


class TableReader:
    def __init__(self, table: Input, options: ReadOptions) -> None:
        self._arrow = import_extra("pyarrow", "data", f"reading {table.format} files")
        self._table, self._options, self._field = table, options, options.field or "text"
        self._unread: list[str] = []

    def first_record(self) -> dict[str, Any] | None:
        """Returns as much of the first row as tells whether it holds text or a conversation."""

        def choose(schema: Any) -> list[str]:
            if self._options.field is None:
                return [] if "text" in schema.names else _keys_of_chats(schema.names)
            return [] if _path_to(self._field, schema) is None else [self._field]

        with rows_of(self._table, choose, ReadStats()) as runs:
            for _, rows in runs:
                rows.validate(full=True)
                for row in records_in(rows.slice(0, 1)):
                    return {**dict.fromkeys(rows.schema.names), **row}
        return None

    def parcels(self, stats: ReadStats) -> Iterator[Parcel]:
        divide = self._conversations if self._options.is_chat else self._texts
        with rows_of(self._table, self._columns, stats) as runs:
            for before, rows in runs:
                rows.validate(full=True)
                yield from divide(before, rows)

    def _place(self, row: int) -> str:
        return f"{self._table.name}, row {row}"

    def _columns(self, schema: Any) -> list[str]:
        is_chat, names = self._options.is_chat, schema.names
        is_there = _path_to(self._field, schema) is not None
        if not is_there and not (is_chat and self._field == MESSAGES and has_chat_shape(names)):
            raise ValueError(
                f"{self._table.name} has no column {self._field!r} "
                f"(there are: {', '.join(map(repr, names))}); choose with `field=`"
            )
        others = [name for name in _keys_of_chats(names) if is_chat and name != self._field]
        self._unread = [name for name in names if name not in (*others, self._field.split(".")[0])]
        return [self._field, *others] if is_there else others

    def _conversations(self, before: int, rows: Any) -> Iterator[Parcel]:
        for first in range(0, rows.num_rows, _CONVERSATIONS_AT_ONCE):
            some = rows.slice(first, _CONVERSATIONS_AT_ONCE)
            yield Parcel(
                blocks.BLOCK_SIZE, partial(self._parse_conversations, before + first, some)
            )

    def _parse_conversations(self, before: int, rows: Any, stats: ReadStats) -> list[TextBatch]:
        records = Records(self._place, self._options, stats)
        stats.note_unused(name for name in self._unread if name != self._field)
        try:
            read = records_in(rows)
        except ValueError as error:
            raise ValueError(
                f"{self._table.name} has a column of JSON that is not ({error})"
            ) from None
        for number, record in enumerate(read, before + 1):
            records.add(number, record)
        return [records.batch()]

    def _texts(self, before: int, rows: Any) -> Iterator[Parcel]:
        column = self._text_column(rows)
        ends = np.cumsum(self._sizes_in(column))
        first = 0
        while first < len(column):
            start = int(ends[first - 1]) if first else 0
            # A few rows over a block are not worth a parcel of their own.
            is_last = ends[-1] - start < 2 * blocks.BLOCK_SIZE
            last = len(column) if is_last else int(ends.searchsorted(start + blocks.BLOCK_SIZE)) + 1
            parse = partial(self._parse_texts, before + first, column[first:last])
            yield Parcel(int(ends[last - 1]) - start, parse)
            first = last

    def _text_column(self, rows: Any) -> Any:
        top, *within = _path_to(self._field, rows.schema) or [0]
        column = rows.column(top)
        for index in within:
            column = column.flatten()[index]
        if is_json(column.type):
            column = self._arrow.array(map(text_in, column.to_pylist()), self._arrow.large_string())
        kind = getattr(column.type, "value_type", column.type)  # a dictionary's values
        is_text = any(word in str(kind) for word in ("string", "binary", "null"))
        if not is_text or self._arrow.types.is_nested(column.type):
            raise ValueError(
                f"{self._table.name}: the column {self._field!r} holds {column.type}, not text; "
                "choose another with `field=`"
            )
        return column if hasattr(column, "dictionary") else self._as_strings(column)

    def _as_strings(self, column: Any) -> Any:
        """Casting imports pyarrow.compute, which takes as long as reading 20 MB."""
        is_ready = column.type in (self._arrow.string(), self._arrow.large_string())
        return column if is_ready else column.cast(self._arrow.large_string())

    def _offsets_in(self, strings: Any) -> Any:
        kind = np.dtype(np.int32 if strings.type == self._arrow.string() else np.int64)
        start = kind.itemsize * strings.offset
        return np.frombuffer(strings.buffers()[1], kind, len(strings) + 1, start).astype(np.int64)

    def _sizes_in(self, column: Any) -> Any:
        if len(column) == column.null_count:
            return np.zeros(len(column), np.int64)
        if not hasattr(column, "dictionary"):
            return np.diff(self._offsets_in(column))
        sizes = self._sizes_in(self._as_strings(column.dictionary))
        return sizes[column.indices.fill_null(0).to_numpy()]

    def _parse_texts(self, before: int, column: Any, stats: ReadStats) -> Iterator[TextBatch]:
        with naming_damage(self._table):
            column = self._as_strings(column)
        rows = np.arange(len(column)) + before + 1
        if column.null_count:
            is_null = column.is_null().to_numpy(zero_copy_only=False)
            for number in rows[is_null]:
                stats.reject(f"{self._place(number)}: the text is null", self._options.skip_bad)
            column, rows = column.drop_null(), rows[~is_null]
        if len(column):
            data = memoryview(column.buffers()[2] or b"").cast("B")
            yield TextBatch(data, self._offsets_in(column), lambda index: self._place(rows[index]))
