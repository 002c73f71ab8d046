"""One column of a Parquet or Arrow file, whose buffers go to the encoder as they are."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from tokmill._base.optional import import_extra
from tokmill._base.stored import refuse_lfs_pointer
from tokmill._corpus.batch import BATCH_SIZE, ReadStats, TextBatch
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source
from tokmill._corpus.streams import raw_blocks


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


def _check_column(source: Source, field: str, names: list[str]) -> None:
    if field not in names:
        raise ValueError(
            f"{source.name} has no column {field!r} (there are: {', '.join(map(repr, names))}); "
            "choose with `field=`"
        )


def _parquet_columns(
    file: IO[bytes], source: Source, field: str, stats: ReadStats
) -> Iterator[tuple[int, Any]]:
    """Yields pieces of the column, each with the number of rows before it."""
    parquet = import_extra("pyarrow.parquet", "data", "reading Parquet")
    table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    _check_column(source, field, table.schema_arrow.names)
    groups, first_row = table.metadata.num_row_groups, 0
    size = 0 if source.compression else source.size or 0
    for group in range(groups):
        details = table.metadata.row_group(group)
        row, first_row = first_row, first_row + details.num_rows
        # Row groups are dealt to byte ranges as if they were all of one size.
        if source.end is not None and not source.start <= group * size // groups < source.end:
            continue
        rows = max(1, min(4096, BATCH_SIZE * details.num_rows // max(details.total_byte_size, 1)))
        for batch in table.iter_batches(rows, [group], [field], use_threads=False):
            yield row, batch.column(0)
            row += batch.num_rows
        stats.bytes_read += size // groups


def _arrow_columns(
    file: IO[bytes], source: Source, field: str, stats: ReadStats
) -> Iterator[tuple[int, Any]]:
    ipc = import_extra("pyarrow.ipc", "data", "reading Arrow")
    has_footer = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = ipc.open_file(file) if has_footer else ipc.open_stream(file)
    _check_column(source, field, reader.schema.names)
    row = position = 0
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader:
        yield row, batch.column(field)
        row += batch.num_rows
        if source.compression is None:
            stats.bytes_read, position = stats.bytes_read + file.tell() - position, file.tell()


def read_table(source: Source, options: ReadOptions, stats: ReadStats) -> Iterator[TextBatch]:
    arrow = import_extra("pyarrow", "data", f"reading {source.format} files")
    field = options.field or "text"
    columns = _parquet_columns if source.format == "parquet" else _arrow_columns
    with _seekable(source, stats) as file:
        try:
            for row, column in columns(file, source, field, stats):
                kind = getattr(column.type, "value_type", column.type)  # a dictionary's values
                is_text = "string" in str(kind) or "binary" in str(kind)
                if not is_text or arrow.types.is_nested(column.type):
                    raise ValueError(
                        f"{source.name}: the column {field!r} holds {column.type}, not text; "
                        "choose another with `field=`"
                    )
                column.validate(full=True)
                texts = column.cast(arrow.large_string())
                yield from _batches_of(texts, source, row, options, stats)
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(
                f"{source.name} is truncated, damaged or not {source.format} ({error})"
            ) from error


def _batches_of(
    column: Any, source: Source, row: int, options: ReadOptions, stats: ReadStats
) -> Iterator[TextBatch]:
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
