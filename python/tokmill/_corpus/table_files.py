"""Parquet and Arrow files, as runs of rows."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn

from tokmill._base.optional import import_extra
from tokmill._corpus import blocks
from tokmill._corpus.inputs import Input
from tokmill._corpus.stats import ReadStats

# Given a table's schema, returns the columns to read, as paths such as "page.body".
Choose = Callable[[Any], list[str]]
Rows = tuple[int, Any]  # a record batch, after the number of rows before it

_SHORT_ROW = 256  # bytes


@contextmanager
def rows_of(table: Input, choose: Choose, stats: ReadStats) -> Iterator[Iterator[Rows]]:
    read = _parquet_rows if table.format == "parquet" else _arrow_rows
    with table.seekable() as file, naming_damage(table):
        yield read(file, table, choose, stats)


@contextmanager
def naming_damage(table: Input) -> Iterator[None]:
    arrow = import_extra("pyarrow", "data", f"reading {table.format} files")
    try:
        yield
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise ValueError(
            f"{table.name} is truncated, damaged or not {table.format} ({error})"
        ) from error


class _Sealed(io.BytesIO):
    """Stands for a file of any size, and stops a reader as soon as it wants a byte."""

    def tell(self) -> int:
        return 1 << 62

    def read(self, size: int | None = -1) -> NoReturn:
        raise EOFError


def _check_chunks(sealed: Any, group: int, columns: list[str]) -> None:
    """Asked to describe a damaged or encrypted chunk, pyarrow aborts. Asked to read, it raises."""
    with suppress(EOFError):
        next(sealed.iter_batches(1, [group], columns, use_threads=False), None)


def _check_row_count(found: int, stated: int) -> None:
    """pyarrow stops where a damaged header says to, and says nothing."""
    if found < stated:
        raise OSError(f"the rows end after {found:,}, and should go on to {stated:,}")


def _parquet_rows(
    file: IO[bytes], table: Input, choose: Choose, stats: ReadStats
) -> Iterator[Rows]:
    parquet = import_extra("pyarrow.parquet", "data", "reading Parquet")
    how = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    plain = parquet.ParquetFile(file, **how)
    columns, metadata = choose(plain.schema_arrow), plain.metadata
    if not columns:
        return
    sealed = parquet.ParquetFile(_Sealed(), metadata=metadata, **how)
    leaves = [
        index
        for index, leaf in enumerate(plain.schema)
        if any(f"{leaf.path}.".startswith(f"{name}.") for name in columns)
    ]
    source, groups, first_row = table.in_place, metadata.num_row_groups, 0
    size = (source and source.location.size) or 0
    for group in range(groups):
        details = metadata.row_group(group)
        row, first_row = first_row, first_row + details.num_rows
        # Row groups are dealt to byte ranges as if they were all of one size.
        if source and source.end and not source.start <= group * size // groups < source.end:
            continue
        _check_chunks(sealed, group, columns)
        chunks = list(map(details.column, leaves))
        row_size = sum(chunk.total_uncompressed_size for chunk in chunks) // max(
            details.num_rows, 1
        )
        # A short row may be the number of a long text, which is not to be copied for each at once.
        numbered = [
            c.path_in_schema
            for c in chunks
            if c.has_dictionary_page and c.path_in_schema in columns
        ]
        if numbered and row_size < _SHORT_ROW:
            reader = parquet.ParquetFile(file, metadata=metadata, read_dictionary=numbered, **how)
        else:
            reader = plain
        count = max(1, blocks.BLOCK_SIZE // max(row_size, _SHORT_ROW))
        for rows in reader.iter_batches(count, [group], columns, use_threads=False):
            yield row, rows
            row += rows.num_rows
        _check_row_count(row, first_row)
        stats.bytes_read += size // groups
    _check_row_count(first_row, metadata.num_rows)


def _arrow_rows(file: IO[bytes], table: Input, choose: Choose, stats: ReadStats) -> Iterator[Rows]:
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
            stats.bytes_read, position = stats.bytes_read + file.tell() - position, file.tell()
