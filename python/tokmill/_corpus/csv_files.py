"""Reads CSV and TSV files, including those that spreadsheets save."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from tokmill._base.record_kinds import PROMPT_KINDS
from tokmill._chat.chat_records import MESSAGES, has_chat_shape
from tokmill._chat.prompt_records import ANY_ANSWER_KEYS, has_record_shape
from tokmill._corpus import blocks
from tokmill._corpus.batch import MAX_DOCUMENT_SIZE, RawBlock
from tokmill._corpus.charsets import utf8_blocks
from tokmill._corpus.csv_headers import (
    NO_DELIMITER,
    find_header,
    lines_to_search,
    normalize_columns,
)
from tokmill._corpus.json_values import TOO_LONG
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import RecordCollector
from tokmill._corpus.sources import Input
from tokmill._corpus.stats import ReadStats

_LONGEST_CELL = 32 << 20  # characters. A quote that is never closed makes one of the whole file
_MAX_CELLS = 1 << 20  # in a row


def holds_documents(file: Input, options: ReadOptions) -> bool:
    """Whether a file's header has the text column or a conversation's columns.

    With a `transform`, any valid header will do.
    """
    start = replace(file, blocks=iter([file.head]))
    try:
        columns = DelimitedReader(start, replace(options, errors="replace")).columns
    except ValueError:
        return False
    return options.has_transform or (options.field or "text") in columns or has_chat_shape(columns)


class DelimitedReader:
    """Reads the rows under a table's header as records."""

    def __init__(self, file: Input, options: ReadOptions) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._name = file.name
        self._options = options
        self._format = file.format
        content = io.BufferedReader(blocks.BlockFile(utf8_blocks(file, options, check=True)))
        lines = self._lines_of_bounded_length(io.TextIOWrapper(content, "utf-8", newline=""))
        first_lines = lines_to_search(lines)
        self._lines_before, self._delimiter = find_header(first_lines, file.format, options)
        self._lines_above_header = first_lines[: self._lines_before]
        rest = first_lines[self._lines_before :]
        header = rest[0] if rest else ""
        pads_delimiters = header.count(f"{self._delimiter} ") == header.count(self._delimiter) > 0
        self._row_line = 1  # where the row being read starts, counted from the header
        self._rows: Any = csv.reader(
            self._lines_of_bounded_width(chain(iter(rest), lines)),
            delimiter=self._delimiter,
            quoting=csv.QUOTE_NONE if file.format == "tsv-unquoted" else csv.QUOTE_MINIMAL,
            strict=True,
            skipinitialspace=pads_delimiters,
        )
        self._header = self._next_row() or []
        self.columns = normalize_columns(self._header, options)

    def _lines_of_bounded_length(self, text: io.TextIOBase) -> Iterator[str]:
        while line := text.readline(MAX_DOCUMENT_SIZE):
            if len(line) == MAX_DOCUMENT_SIZE:
                raise ValueError(f"{self._name}: {TOO_LONG}")
            yield line

    def _lines_of_bounded_width(self, lines: Iterator[str]) -> Iterator[str]:
        """Yields the lines, but raises at a row with too many cells.

        The check must come first, since csv builds a list of all of a row's cells.
        """
        length = cells = 0
        for line in lines:
            starts_row = self._rows.line_num < self._row_line
            length, cells = (len(line), 0) if starts_row else (length + len(line), cells)
            if length > _MAX_CELLS:
                cells += self._cells_in(line if starts_row else f'"{line}')
                if cells > _MAX_CELLS:
                    raise ValueError(
                        f"{self._place(self._row_line)}: the row has over {_MAX_CELLS:,} cells; "
                        'mend it, or give `format="text"` if this is no table'
                    )
            yield line

    def _cells_in(self, line: str) -> int:
        """Counts the delimiters outside quotes, until they are too many."""
        if self._format == "tsv-unquoted":
            return line.count(self._delimiter)
        delimiter = re.escape(self._delimiter)
        found = re.finditer(rf'(?<![^{delimiter}" ])"[^"]*"?|({delimiter})', line)
        return sum(1 for _ in islice((each for each in found if each[1]), _MAX_CELLS + 1))

    def _place(self, line: int) -> str:
        return f"{self._name}, line {self._lines_before + line}"

    def _next_row(self) -> list[str] | None:
        self._row_line = self._rows.line_num + 1
        try:
            return next(self._rows, None)
        except csv.Error as error:
            advice = "double the quotes inside a quoted cell"
            if self._format == "tsv" or self._delimiter == "\t":
                advice += ', or give `format="tsv-unquoted"` if a quote is only text here'
            raise ValueError(
                f"{self._place(self._row_line)}: not valid {self._format.upper()} ({error}); "
                f"{advice}"
            ) from None

    def _check_is_one_row(self, row: list[str]) -> None:
        """Raises if a row that spans lines looks like several rows.

        Many TSV files have no quoting, and in those two stray quotes would join rows.
        """
        if self._delimiter == NO_DELIMITER:
            # A quote within the cell was doubled in the file, which shows that cells are quoted.
            is_unclear = self._format == "tsv" and '"' not in row[0]
        elif self._delimiter == "\t" and self._options.format != "csv":
            first, *_, last = re.split("[\r\n]", "\t".join(row))
            is_unclear = first.count("\t") == last.count("\t") == len(self.columns) - 1
        else:
            is_unclear = False
        if is_unclear:
            raise ValueError(
                f"{self._place(self._row_line)}: a quote joins this line and those up to line "
                f"{self._lines_before + self._rows.line_num}, which look like rows of their own; "
                'give `format="tsv-unquoted"` if a quote is only text here, or `format="csv"` '
                "if cells are quoted"
            )

    def first_record(self) -> dict[str, str]:
        rows = (row for row in iter(self._next_row, None) if any(map(str.strip, row)))
        cells = dict(zip(self.columns, next(rows, ()), strict=False))
        return dict.fromkeys(self.columns, "") | cells

    def raw_blocks(self, stats: ReadStats) -> Iterator[RawBlock]:
        if not self._header:
            return
        if not self._options.has_transform:
            self._check_columns()
        new_records = partial(RecordCollector, self._place, self._options, stats, are_cells=True)
        records, size = new_records(), 0
        if self._options.is_evaluation_set:  # These may be items, since MMLU's has no header.
            above = csv.reader(self._lines_above_header, delimiter=self._delimiter)
            records.add(1, [*above, self._header], self._record_of)
        line = self._rows.line_num + 1
        while (row := self._next_row()) is not None:
            if self._rows.line_num > line:
                self._check_is_one_row(row)
            is_header_again = len(row) > 1 and [row[0].lstrip("\ufeff"), *row[1:]] == self._header
            if any(map(str.strip, row)) and not is_header_again:
                records.add(line, row, self._record_of)
            size += sum(map(len, row)) + 32
            line = self._rows.line_num + 1
            if size >= blocks.BLOCK_SIZE:
                yield records.raw_block()
                records, size = new_records(), 0
        yield records.raw_block()

    def _check_columns(self) -> None:
        field = self._options.field or "text"
        if self.columns.count(field) > 1:
            raise ValueError(f"{self._name} has two columns {field!r}; rename one")
        has_shape = has_record_shape(self.columns) or self._options.kind in PROMPT_KINDS
        if field not in self.columns and not (field == MESSAGES and has_shape):
            names = ", ".join(repr(name[:40]) for name in self._header[:20])
            raise ValueError(
                f"{self._name} has no column {field!r} (there are: {names}); "
                'choose with `field=`, or give `format="text"` to read it whole'
            )

    def _record_of(self, row: list[str]) -> dict[str, Any]:
        if self._options.is_evaluation_set:  # Its columns may have no names, or equal ones.
            return {"cells": row}
        width = len(self.columns)
        if len(row) < width or any(row[width:]):
            raise ValueError(f"it has {len(row)} cells, and the header has {width}")
        cells = zip(self.columns, row, strict=False)
        options = self._options
        if options.is_text or options.has_transform:
            return dict(cells)
        # An empty cell is a part that the conversation lacks.
        named = options.steps.fields if options.steps else []
        needed = (options.field, *named)
        record: dict[str, Any] = {}
        for name, cell in cells:
            if name in ANY_ANSWER_KEYS:
                record[name] = cell or None  # It is then refused, as a null in Parquet is.
            elif cell or name in needed:
                record[name] = cell
        return record
