"""Parquet and Arrow files. A column of text goes to the encoder as the buffers that it is."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from tokmill._base.optional import import_extra
from tokmill._base.stored import refuse_lfs_pointer
from tokmill._chat import records
from tokmill._corpus.batch import BATCH_SIZE, ReadStats, TextBatch
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source
from tokmill._corpus.streams import raw_blocks

# Given the names of a table's columns, returns those to read.
Choose = Callable[[list[str]], list[str]]

_CONVERSATIONS_AT_ONCE = 1024


@contextmanager
def _seekable(source: Source, stats: ReadStats) -> Iterator[IO[bytes]]:
    """These formats are read from the end, so a pipe or an archive goes to a temporary file."""
    if source.size is not None and source.compression is None:
        source.check_unchanged()
        with open(source.path, "rb") as file:
            refuse_lfs_pointer(file.peek(1024), source.name)
            yield file
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(raw_blocks(source, stats))
        file.seek(0)
        yield file


def _columns_for(source: Source, options: ReadOptions, names: list[str]) -> list[str]:
    field = options.field or "text"
    has_any_shape = options.is_chat and field == records.MESSAGES and records.has_chat_shape(names)
    if field not in names and not has_any_shape:
        raise ValueError(
            f"{source.name} has no column {field!r} (there are: {', '.join(map(repr, names))}); "
            "choose with `field=`"
        )
    if options.is_chat:
        return [name for name in names if name == field or name in records.KEYS]
    return [field]


def _parquet_pieces(
    file: IO[bytes], source: Source, choose: Choose, stats: ReadStats
) -> Iterator[tuple[int, Any]]:
    """Yields pieces of the table, each with the number of rows before it."""
    parquet = import_extra("pyarrow.parquet", "data", "reading Parquet")
    table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    names = choose(table.schema_arrow.names)
    groups, first_row = table.metadata.num_row_groups, 0
    size = 0 if source.compression else source.size or 0
    for group in range(groups):
        details = table.metadata.row_group(group)
        row, first_row = first_row, first_row + details.num_rows
        # Row groups are dealt to byte ranges as if they were all of one size.
        if source.end is not None and not source.start <= group * size // groups < source.end:
            continue
        rows = max(1, min(4096, BATCH_SIZE * details.num_rows // max(details.total_byte_size, 1)))
        for batch in table.iter_batches(rows, [group], names, use_threads=False):
            yield row, batch
            row += batch.num_rows
        stats.bytes_read += size // groups


def _arrow_pieces(
    file: IO[bytes], source: Source, choose: Choose, stats: ReadStats
) -> Iterator[tuple[int, Any]]:
    ipc = import_extra("pyarrow.ipc", "data", "reading Arrow")
    has_footer = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = ipc.open_file(file) if has_footer else ipc.open_stream(file)
    names = choose(reader.schema.names)
    row = position = 0
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader:
        yield row, batch.select(names)
        row += batch.num_rows
        if source.compression is None:
            stats.bytes_read, position = stats.bytes_read + file.tell() - position, file.tell()


@contextmanager
def _pieces_of(source: Source, choose: Choose, stats: ReadStats) -> Iterator[Iterator[Any]]:
    arrow = import_extra("pyarrow", "data", f"reading {source.format} files")
    pieces = _parquet_pieces if source.format == "parquet" else _arrow_pieces
    with _seekable(source, stats) as file:
        try:
            yield pieces(file, source, choose, stats)
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(
                f"{source.name} is truncated, damaged or not {source.format} ({error})"
            ) from error


def read_table(source: Source, options: ReadOptions, stats: ReadStats) -> Iterator[TextBatch]:
    batches_of = _conversations_of if options.is_chat else _texts_of
    with _pieces_of(source, lambda names: _columns_for(source, options, names), stats) as pieces:
        for row, piece in pieces:
            piece.validate(full=True)
            yield from batches_of(piece, source, row, options, stats)


def first_row(source: Source, field: str | None) -> dict[str, Any] | None:
    """Returns as much of the first row as tells whether the table holds text or conversations."""
    telling = {"text", *records.KEYS} if field is None else {field}

    def choose(names: list[str]) -> list[str]:
        return [] if "text" in telling & {*names} else sorted(telling & {*names})

    with _pieces_of(source, choose, ReadStats()) as pieces:
        for _, piece in pieces:
            piece.validate(full=True)
            for row in piece.slice(0, 1).to_pylist():
                return dict(row)
    return None


def _without_nulls(value: Any) -> Any:
    """A table gives each object the keys of all the others, such as every tool's arguments."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _conversations_of(
    piece: Any, source: Source, row: int, options: ReadOptions, stats: ReadStats
) -> Iterator[TextBatch]:
    field = options.field or records.MESSAGES
    for first in range(0, piece.num_rows, _CONVERSATIONS_AT_ONCE):
        conversations, places = [], []
        some = piece.slice(first, _CONVERSATIONS_AT_ONCE).to_pylist()
        for number, record in enumerate(some, row + first + 1):
            place = f"{source.name}, row {number}"
            try:
                conversations.append(records.read_record(_without_nulls(record), field))
                places.append(place)
            except ValueError as error:
                stats.reject(f"{place}: {error}", options.skip_bad)
        yield TextBatch.of_conversations(conversations, places.__getitem__)


def _texts_of(
    piece: Any, source: Source, row: int, options: ReadOptions, stats: ReadStats
) -> Iterator[TextBatch]:
    arrow = import_extra("pyarrow", "data", f"reading {source.format} files")
    column = piece.column(0)
    kind = getattr(column.type, "value_type", column.type)  # a dictionary's values
    if not ("string" in str(kind) or "binary" in str(kind)) or arrow.types.is_nested(column.type):
        raise ValueError(
            f"{source.name}: the column {piece.schema.names[0]!r} holds {column.type}, not text; "
            "choose another with `field=`"
        )
    column = column.cast(arrow.large_string())
    rows = np.arange(len(column)) + row + 1
    if column.null_count:
        is_null = column.is_null().to_numpy(zero_copy_only=False)
        for number in rows[is_null]:
            stats.reject(f"{source.name}, row {number}: the text is null", options.skip_bad)
        column, rows = column.drop_null(), rows[~is_null]
    if len(column) == 0:
        return
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, 8 * column.offset)
    first = 0
    while first < len(column):
        last = min(int(offsets.searchsorted(offsets[first] + BATCH_SIZE)), len(column))
        numbers = rows[first:last]
        yield TextBatch(
            memoryview(data or b""),
            offsets[first : last + 1],
            lambda i, numbers=numbers: f"{source.name}, row {numbers[i]}",  # type: ignore[misc]
        )
        first = last
