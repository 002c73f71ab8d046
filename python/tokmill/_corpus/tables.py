"""Reads documents from Parquet and Arrow tables. A text column is encoded from its own buffers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np

from tokmill._base.arrow_values import (
    is_json,
    needs_converting,
    records_in,
    text_in,
    whole_records_in,
)
from tokmill._base.optional import import_extra
from tokmill._base.record_kinds import PROMPT_KINDS
from tokmill._chat.chat_records import MESSAGES, normalized_key
from tokmill._chat.prompt_records import KEYS, has_record_shape
from tokmill._corpus import blocks
from tokmill._corpus.arrow_files import reporting_damage, rows_of
from tokmill._corpus.batch import Metadata, RawBlock, TextBatch
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import (
    ABSENT,
    MASK_KEYS,
    RecordCollector,
    filtered,
    look_up,
    matching_name,
)
from tokmill._corpus.sources import Input
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.steps import RecordSteps
from tokmill._corpus.values import Strings, line_of

_RECORDS_AT_ONCE = 512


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


def _column_for(field: str, schema: Any) -> str | None:
    """Returns the column to read for a field, which may lie within a column of JSON or a map."""
    if _path_to(field, schema) is not None:
        return field
    around = (column for column in schema if field.startswith(f"{column.name}."))
    return next((column.name for column in around if needs_converting(column)), None)


def _partition_in(path: str) -> dict[str, Any]:
    """Returns the columns in a path's Hive partition folders, such as `year=2024`.

    Spark and pandas leave such columns out of the files.
    """
    found: dict[str, Any] = {}
    for name, text in re.findall(r"(?:^|(?<=[/\\]))(\w+)=([^/\\]*)(?=[/\\])", path):
        value = None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
        found[name] = int(text) if re.fullmatch(r"-?\d{1,18}", text) else value
    return found


def _keys_of_chats(names: list[str]) -> list[str]:
    return [name for name in names if normalized_key(name) in KEYS]


def _column_at(field: str, rows: Any) -> Any:
    top, *within = _path_to(field, rows.schema) or [0]
    column = rows.column(top)
    for index in within:
        column = column.flatten()[index]
    return column


def _is_list(column: Any) -> bool:
    return hasattr(column.type, "value_field")


class TableReader:
    """Reads the rows of a Parquet or Arrow file."""

    def __init__(self, table: Input, options: ReadOptions) -> None:
        self._arrow = import_extra("pyarrow", "data", f"reading {table.format} files")
        self._table = table
        self._options = options
        self._field = options.field or "text"
        self._steps = options.steps or RecordSteps()
        self._other_fields: list[str] = []  # the table's fields that `keep` or `filters` names
        self._unread: list[str] = []
        self._partition: dict[str, Any] = {}

    def first_record(self) -> dict[str, Any] | None:
        """Returns as much of the first row as tells whether it holds text or a conversation."""

        def choose(schema: Any) -> list[str]:
            field = matching_name(self._field, schema.names)
            if self._options.field is None:
                texts = [field] if field in schema.names else []
                has_shape = has_record_shape(schema.names)
                return [*texts, *_keys_of_chats(schema.names)] if has_shape else []
            return [] if _path_to(field, schema) is None else [field]

        with rows_of(self._table, choose, ReadStats()) as runs:
            for _, rows in runs:
                rows.validate(full=True)
                for row in records_in(rows.slice(0, 1)):
                    return {**dict.fromkeys(rows.schema.names), **row}
        return None

    def raw_blocks(self, stats: ReadStats) -> Iterator[RawBlock]:
        with rows_of(self._table, self._columns, stats) as runs:
            for before, rows in runs:
                rows.validate(full=True)
                for name, value in self._partition.items():
                    rows = rows.append_column(name, self._arrow.repeat(value, rows.num_rows))
                stats.fields_seen.update(self._other_fields)
                divide = self._texts if self._holds_texts(rows) else self._records
                yield from divide(before, rows)

    def _place(self, row: int) -> str:
        return f"{self._table.name}, row {row}"

    def _columns(self, schema: Any) -> list[str]:
        is_chat = not self._options.is_text
        names = schema.names
        if self._steps.need_records:
            in_path = _partition_in(self._table.name).items()
            self._partition = {name: value for name, value in in_path if name not in names}
        columns = {name: _column_for(name, schema) for name in self._steps.fields}
        self._other_fields = [name for name in columns if columns[name] or name in self._partition]
        if self._steps.transform is not None:
            return list(names)
        self._field = matching_name(self._field, names)
        is_there = _path_to(self._field, schema) is not None
        has_shape = has_record_shape(names) or self._options.kind in PROMPT_KINDS
        if not is_there and not (is_chat and self._field == MESSAGES and has_shape):
            raise ValueError(
                f"{self._table.name} has no column {self._field!r} "
                f"(there are: {', '.join(map(repr, names))}); choose with `field=`"
            )
        wanted = [self._field] if is_there else []
        wanted += [*(_keys_of_chats(names) if is_chat else []), *filter(None, columns.values())]
        if is_there and self._options.steps is not None and not is_chat:
            wanted += [name for name in names if name in MASK_KEYS]
        read = {*wanted, *(name.split(".")[0] for name in wanted)}
        self._unread = [name for name in names if is_chat and name not in read]
        return list(dict.fromkeys(wanted))

    def _holds_texts(self, rows: Any) -> bool:
        if not self._options.is_text or self._steps.transform is not None:
            return False
        return self._options.steps is None or not _is_list(_column_at(self._field, rows))

    def _records(self, before: int, rows: Any) -> Iterator[RawBlock]:
        for first in range(0, rows.num_rows, _RECORDS_AT_ONCE):
            some = rows.slice(first, _RECORDS_AT_ONCE)
            yield RawBlock(blocks.BLOCK_SIZE, partial(self._parse_records, before + first, some))

    def _values_of(self, rows: Any) -> list[dict[str, Any]]:
        try:
            if not self._steps.need_records:
                return records_in(rows)
            return whole_records_in(rows, tidied=(*KEYS, self._field.split(".")[0].lower()))
        except ValueError as error:
            raise ValueError(
                f"{self._table.name} has a column of JSON that is not ({error})"
            ) from None

    def _parse_records(self, before: int, rows: Any, stats: ReadStats) -> list[TextBatch]:
        records = RecordCollector(self._place, self._options, stats)
        stats.note_unused(self._unread)
        for number, record in enumerate(self._values_of(rows), before + 1):
            records.add(number, record)
        return records.batches()

    def _texts(self, before: int, rows: Any) -> Iterator[RawBlock]:
        column = self._text_column(rows)
        ends = np.cumsum(self._sizes_in(column))
        first = 0
        while first < len(column):
            start = int(ends[first - 1]) if first else 0
            # A few rows over a block are not worth a raw block of their own.
            is_last = ends[-1] - start < 2 * blocks.BLOCK_SIZE
            last = len(column) if is_last else int(ends.searchsorted(start + blocks.BLOCK_SIZE)) + 1
            some = rows.slice(first, last - first)
            parse = partial(self._parse_texts, before + first, column[first:last], some)
            yield RawBlock(int(ends[last - 1]) - start, parse)
            first = last

    def _text_column(self, rows: Any) -> Any:
        column = _column_at(self._field, rows)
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
        """Casts a column to strings, only if needed.

        Casting imports pyarrow.compute, which takes as long as reading 20 MB.
        """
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

    def _parse_texts(
        self, before: int, column: Any, rows: Any, stats: ReadStats
    ) -> list[TextBatch]:
        with reporting_damage(self._table):
            column = self._as_strings(column)
        numbers = np.arange(len(column)) + before + 1
        if column.null_count and self._steps.fields:  # the filter may leave those rows out
            return self._parse_records(before, rows, stats)
        if column.null_count:
            is_null = column.is_null().to_numpy(zero_copy_only=False)
            for number in numbers[is_null]:
                stats.reject(self._place(number), "the text is null", self._options.skip_bad)
            column, numbers = column.drop_null(), numbers[~is_null]
        if not len(column):
            return []
        strings = Strings(
            memoryview(column.buffers()[2] or b"").cast("B"), self._offsets_in(column)
        )
        texts = TextBatch(strings, Metadata(numbers), lambda index: self._place(numbers[index]))
        try:
            values = {name: self._values_in(name, rows) for name in self._steps.fields}
            for name in self._steps.keep:
                texts.metadata.columns.append(Strings.of(list(map(line_of, values[name]))))
            return [filtered(texts, values, self._steps, stats)]
        except ValueError:
            return self._parse_records(before, rows, stats)  # The general path names the bad row.

    def _values_in(self, field: str, rows: Any) -> list[Any]:
        if field not in self._other_fields:
            return [None] * rows.num_rows
        path = _path_to(field, rows.schema)
        if path is not None and not needs_converting(rows.schema.field(path[0])):
            return _column_at(field, rows).to_pylist()  # type: ignore[no-any-return]
        values = (look_up(record, field) for record in self._values_of(rows))
        return [None if value is ABSENT else value for value in values]
