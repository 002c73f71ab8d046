"""CSV and TSV, as spreadsheets save them too."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from tokmill._chat.records import KEYS, MESSAGES, has_chat_shape
from tokmill._corpus import blocks
from tokmill._corpus.batch import MAX_DOCUMENT_SIZE, Parcel
from tokmill._corpus.charsets import utf8_blocks
from tokmill._corpus.inputs import Input
from tokmill._corpus.json_values import TOO_LONG
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import Records
from tokmill._corpus.stats import ReadStats

_LONGEST_CELL = 32 << 20  # characters. A quote that is never closed makes one of the whole file
_NO_DELIMITER = "\x1f"  # for one column, whose header does not say which was in use


def holds_documents(file: Input, options: ReadOptions) -> bool:
    start = replace(file, blocks=iter([file.head]))
    try:
        columns = DelimitedReader(start, replace(options, errors="replace")).columns
    except ValueError:
        return False
    return "text" in columns or has_chat_shape(columns)


class DelimitedReader:
    def __init__(self, file: Input, options: ReadOptions) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        self._name, self._options, self._format = file.name, options, file.format
        content = io.BufferedReader(blocks.BlockFile(utf8_blocks(file, options, check=True)))
        text = io.TextIOWrapper(content, "utf-8", newline="" if options.keep_newlines else None)
        lines = self._bounded(text)
        self._lines_before, delimiters = 0, ",;\t|" if file.format == "csv" else "\t,;|"
        for line in lines:
            if hint := re.fullmatch(r"(?i)\"?sep=(.)\"?[\r\n]*", line):  # Excel's
                delimiters = hint[1]
            elif line.strip(f"{delimiters} \r\n"):
                break
            self._lines_before += 1
        else:
            line = ""
        delimiter = self._delimiter_in(line, delimiters)
        is_spaced = line.count(f"{delimiter} ") == line.count(delimiter) > 0
        self._rows = self._reader(
            chain([line], lines), delimiter, strict=True, skipinitialspace=is_spaced
        )
        self._header = self._next_row() or []
        self.columns = self._spelled_as_wanted(self._header)

    def _bounded(self, text: io.TextIOBase) -> Iterator[str]:
        while line := text.readline(MAX_DOCUMENT_SIZE):
            if len(line) == MAX_DOCUMENT_SIZE:
                raise ValueError(f"{self._name}: {TOO_LONG}")
            yield line

    def _reader(self, lines: Any, delimiter: str, **dialect: Any) -> Any:
        quoting: Any = csv.QUOTE_NONE if self._format == "tsv-unquoted" else csv.QUOTE_MINIMAL
        return csv.reader(lines, delimiter=delimiter, quoting=quoting, **dialect)

    def _delimiter_in(self, header: str, delimiters: str) -> str:
        def merit(delimiter: str) -> tuple[bool, int]:
            names: list[str] = next(self._reader([header], delimiter), [])
            return (self._options.field or "text") in self._spelled_as_wanted(names), len(names)

        best = max(delimiters, key=merit)
        return best if merit(best)[1] > 1 else _NO_DELIMITER

    def _spelled_as_wanted(self, names: list[str]) -> list[str]:
        """Letter case and spaces around a name count only where they tell two apart."""
        wanted = {name.casefold(): name for name in (*KEYS, "text", self._options.field or "text")}
        found = (wanted.get(name.strip().casefold(), name) for name in names)
        return [name if new in names else new for name, new in zip(names, found, strict=True)]

    def _place(self, line: int) -> str:
        return f"{self._name}, line {self._lines_before + line}"

    def _next_row(self) -> list[str] | None:
        line = self._rows.line_num + 1
        try:
            return next(self._rows, None)
        except csv.Error as error:
            cure = "double the quotes inside a quoted cell"
            if self._format == "tsv":
                cure += ', or give `format="tsv-unquoted"` if a quote is only text here'
            raise ValueError(
                f"{self._place(line)}: not valid {self._format.upper()} ({error}); {cure}"
            ) from None

    def first_record(self) -> dict[str, str]:
        return dict.fromkeys(self.columns, "")

    def parcels(self, stats: ReadStats) -> Iterator[Parcel]:
        if not self._header:
            return
        self._check_columns()
        new_records = partial(Records, self._place, self._options, stats)
        records, size, line = new_records(), 0, self._rows.line_num + 1
        while (row := self._next_row()) is not None:
            is_header_again = len(row) > 1 and [row[0].lstrip("\ufeff"), *row[1:]] == self._header
            if any(map(str.strip, row)) and not is_header_again:
                records.add(line, row, self._record_of)
            size, line = size + sum(map(len, row)) + 32, self._rows.line_num + 1
            if size >= blocks.BLOCK_SIZE:
                yield Parcel.of(records.batch())
                records, size = new_records(), 0
        yield Parcel.of(records.batch())

    def _check_columns(self) -> None:
        field = self._options.field or "text"
        if self.columns.count(field) > 1:
            raise ValueError(f"{self._name} has two columns {field!r}; rename one")
        if field not in self.columns and not (field == MESSAGES and has_chat_shape(self.columns)):
            names = ", ".join(repr(name[:40]) for name in self._header[:20])
            raise ValueError(
                f"{self._name} has no column {field!r} in its first row (there are: {names}); "
                "choose with `field=`"
            )

    def _record_of(self, row: list[str]) -> dict[str, str]:
        width = len(self.columns)
        if len(row) < width or any(row[width:]):
            raise ValueError(f"it has {len(row)} cells, and the header has {width}")
        cells = zip(self.columns, row, strict=False)
        wanted = self._options.field or "text"
        return {
            name: cell
            for name, cell in cells
            if cell or name in (wanted, "output", "completion", "response")
        }
