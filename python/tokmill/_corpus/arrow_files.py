"""Reads Parquet and Arrow files as record batches of bounded size."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, NoReturn

import numpy as np

from tokmill._base.optional import import_extra
from tokmill._corpus import blocks
from tokmill._corpus.sources import Input
from tokmill._corpus.stats import ReadStats

# Given a table's schema, returns the columns to read, as paths such as "page.body".
ChooseColumns = Callable[[Any], list[str]]
Rows = tuple[int, Any]  # the number of earlier rows, and a record batch

_SHORT_ROW = 256  # bytes
_MAX_BATCH_SIZE = 16 << 20  # bytes, if every row repeated the longest value
_CAUTIOUS_ROWS = 32  # in a batch, where the longest value is not known
_EFFICIENT_BATCH_SIZE = 64 << 10  # bytes. Smaller batches cost time


@contextmanager
def rows_of(table: Input, choose: ChooseColumns, stats: ReadStats) -> Iterator[Iterator[Rows]]:
    read = _parquet_rows if table.format == "parquet" else _arrow_rows
    with table.seekable() as file, reporting_damage(table):
        yield read(file, table, choose, stats)


@contextmanager
def reporting_damage(table: Input) -> Iterator[None]:
    """Turns pyarrow's errors for damaged data into a ValueError that names the file."""
    arrow = import_extra("pyarrow", "data", f"reading {table.format} files")
    try:
        yield
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise ValueError(
            f"{table.name} is truncated, damaged or not {table.format} ({error})"
        ) from error


class _UnreadableFile(io.BytesIO):
    """A stand-in for a file of any size, which raises EOFError on the first read."""

    def tell(self) -> int:
        return 1 << 62

    def read(self, size: int | None = -1) -> NoReturn:
        raise EOFError


def _check_chunks(unreadable: Any, group: int, columns: list[str]) -> None:
    """Raises if a row group's column chunks are damaged or encrypted.

    pyarrow aborts the process when it describes such a chunk, but only raises when it reads one.
    """
    with suppress(EOFError):
        next(unreadable.iter_batches(1, [group], columns, use_threads=False), None)


def _check_row_count(found: int, stated: int) -> None:
    """Raises if rows are missing. pyarrow silently stops where a damaged header says to."""
    if found < stated:
        raise OSError(f"the rows end after {found:,}, and should go on to {stated:,}")


def _longest_in_dictionary(reopen: Callable[..., Any], group: int, leaf: str) -> int | None:
    """Returns the length of the longest value in a chunk's dictionary, or None if it has none.

    Reading the first row is enough, since it comes with the whole dictionary.
    """
    reader = reopen(read_dictionary=[leaf]).reader
    index = [column.path for column in reader.metadata.schema].index(leaf)
    first = next(reader.iter_batches(1, [group], [index], use_threads=False), None)
    values: Any = None if first is None else first.column(0)
    while hasattr(values, "values") or hasattr(values, "field"):  # a list, or a struct
        values = values.field(0) if hasattr(values, "field") else values.values
    dictionary: Any = getattr(values, "dictionary", ())
    if not len(dictionary):
        return None
    kind = np.int64 if str(dictionary.type).startswith("large") else np.int32
    return int(np.diff(np.frombuffer(dictionary.buffers()[1], kind, len(dictionary) + 1)).max())


def _rows_that_fit(count: int, chunk: Any, group: int, reopen: Callable[..., Any]) -> int:
    """Returns how many rows to read at once, which is at most `count`.

    A chunk that stores each repeated value once can decode to far more than its stated size.
    """
    size = max(chunk.total_uncompressed_size, 1)
    safe = _MAX_BATCH_SIZE // size
    if chunk.physical_type != "BYTE_ARRAY" or min(count, chunk.num_values) <= max(safe, 1):
        return count
    shares_prefixes = "DELTA_BYTE_ARRAY" in chunk.encodings
    if not shares_prefixes and not chunk.has_dictionary_page:
        return count
    # Long rows can come a few at a time, which spares decoding their large dictionary twice.
    few = _EFFICIENT_BATCH_SIZE * chunk.num_values // size + 1
    if few > _CAUTIOUS_ROWS and not shares_prefixes:
        longest = _longest_in_dictionary(reopen, group, chunk.path_in_schema)
        if longest is not None:
            return min(count, max(1, _MAX_BATCH_SIZE // max(longest, 1)))
    return min(count, max(safe, min(few, _CAUTIOUS_ROWS)))


def _parquet_rows(
    file: IO[bytes], table: Input, choose: ChooseColumns, stats: ReadStats
) -> Iterator[Rows]:
    parquet = import_extra("pyarrow.parquet", "data", "reading Parquet")
    read_options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    plain = parquet.ParquetFile(file, **read_options)
    columns, metadata = choose(plain.schema_arrow), plain.metadata
    if not columns:
        return
    unreadable = parquet.ParquetFile(_UnreadableFile(), metadata=metadata, **read_options)
    reopen = partial(parquet.ParquetFile, file, metadata=metadata, **read_options)
    leaves = [
        index
        for index, leaf in enumerate(plain.schema)
        if any(f"{leaf.path}.".startswith(f"{name}.") for name in columns)
    ]
    source = table.in_place
    groups = metadata.num_row_groups
    group_end = 0
    size = (source and source.location.size) or 0
    for group in range(groups):
        details = metadata.row_group(group)
        row = group_end
        group_end += details.num_rows
        # Row groups are assigned to byte ranges as if they were all of one size.
        if source and source.end and not source.start <= group * size // groups < source.end:
            continue
        _check_chunks(unreadable, group, columns)
        chunks = list(map(details.column, leaves))
        group_size = sum(chunk.total_uncompressed_size for chunk in chunks)
        row_size = group_size // max(details.num_rows, 1)
        # A short row may be a dictionary index of a long text, which must not be copied per row.
        dictionary_columns = [
            c.path_in_schema
            for c in chunks
            if c.has_dictionary_page and c.path_in_schema in columns and row_size < _SHORT_ROW
        ]
        reader = reopen(read_dictionary=dictionary_columns) if dictionary_columns else plain
        count = max(1, blocks.BLOCK_SIZE // max(row_size, _SHORT_ROW))
        for chunk in chunks:
            if chunk.path_in_schema not in dictionary_columns:
                count = _rows_that_fit(count, chunk, group, reopen)
        for rows in reader.iter_batches(count, [group], columns, use_threads=False):
            yield row, rows
            row += rows.num_rows
        _check_row_count(row, group_end)
        stats.bytes_read += size // groups
    _check_row_count(group_end, metadata.num_rows)


def _arrow_rows(
    file: IO[bytes], table: Input, choose: ChooseColumns, stats: ReadStats
) -> Iterator[Rows]:
    ipc = import_extra("pyarrow.ipc", "data", "reading Arrow")
    has_footer = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = ipc.open_file(file) if has_footer else ipc.open_stream(file)
    columns = choose(reader.schema)
    names = [n for n in reader.schema.names if any(f"{c}.".startswith(f"{n}.") for c in columns)]
    row = position = 0
    for rows in map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader:
        yield row, rows.select(names)
        row += rows.num_rows
        if table.in_place:
            stats.bytes_read += file.tell() - position
            position = file.tell()
