"""JSON Lines, and JSON files that hold an array of records."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._corpus import batch, blocks
from tokmill._corpus.batch import Parcel, TextBatch
from tokmill._corpus.charsets import checked_utf8, undecodable, utf8_blocks
from tokmill._corpus.inputs import Input
from tokmill._corpus.json_values import DECODER, TOO_LONG, JsonValues, NotJson
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import Records, is_document
from tokmill._corpus.stats import ReadStats


class _Lines(NamedTuple):
    runs: list[bytes | memoryview]  # each of whole lines
    first: int  # the first line's number
    offset: int


def holds_documents(file: Input, options: ReadOptions) -> tuple[bool, Input]:
    """Judges by the first record. Returns the file too, as it was."""
    taken: list[bytes] = []

    def remembered() -> Iterator[bytes]:
        for block in file.blocks:
            taken.append(block)
            yield block

    record = JsonReader(replace(file, blocks=remembered()), options).first_record()
    return is_document(record, options), replace(file, blocks=chain(iter(taken), file.blocks))


class JsonReader:
    def __init__(self, file: Input, options: ReadOptions) -> None:
        self._file, self._options = file, options

    def parcels(self, stats: ReadStats) -> Iterator[Parcel]:
        content, is_lines = self._open()
        if is_lines:
            for lines in self._whole_lines(content):
                yield Parcel(sum(map(len, lines.runs)), partial(self._parse, lines))
            return
        records, size = Records(self._place, self._options, stats), 0
        for line, record, length in self._values(content):
            records.add(line, record)
            if (size := size + length) >= blocks.BLOCK_SIZE:
                yield Parcel.of(records.batch())
                records, size = Records(self._place, self._options, stats), 0
        yield Parcel.of(records.batch())

    def first_record(self) -> Any:
        """Returns the first record, or None if it is not JSON."""
        content, _ = self._open()
        try:
            return next(JsonValues(content, self._file.name).items())[1]
        except (NotJson, UnicodeDecodeError, StopIteration):
            return None

    def _open(self) -> tuple[Iterator[bytes], bool]:
        """Returns the blocks, and whether they hold a record on each line."""
        head, content = blocks.peek(utf8_blocks(self._file, self._options, check=False))
        is_whole = self._file.source is None or self._file.source.end is None
        is_indented = is_whole and re.match(rb"\s*[\[{][ \t]*[\r\n]", head)
        is_array = self._file.format == "json" and re.match(rb"\s*\[", head)
        return content, not (is_indented or is_array)

    def _values(self, content: Iterable[bytes]) -> Iterator[tuple[int, Any, int]]:
        return JsonValues(checked_utf8(content, self._file), self._file.name).items()

    @cached_property
    def _lines_before(self) -> int:
        return self._file.source.lines_before() if self._file.source else 0

    def _place(self, line: int) -> str:
        if self._options.skip_bad and self._file.start:  # or each part counts from the top
            return f"{self._file.name}, line {line} after byte {self._file.start}"
        return f"{self._file.name}, line {self._lines_before + line}"

    def _whole_lines(self, content: Iterable[bytes]) -> Iterator[_Lines]:
        """Regroups blocks to end at line ends, copying only the lines that span two."""
        lines, size, count = _Lines([], 1, 0), 0, 0
        pending: list[bytes] = []
        pending_size = 0
        for block in content:
            if not (end := block.rfind(b"\n") + 1):
                pending.append(block)
                if (pending_size := pending_size + len(block)) > batch.MAX_DOCUMENT_SIZE:
                    yield lines  # which may have an earlier fault
                    raise ValueError(f"{self._place(lines.first + count)}: {TOO_LONG}")
                continue
            start = block.find(b"\n") + 1
            lines.runs.extend([b"".join([*pending, block[:start]]), memoryview(block)[start:end]])
            size, count = size + pending_size + end, count + _native.count_line_ends(block)
            pending, pending_size = [block[end:]], len(block) - end
            if size >= blocks.BLOCK_SIZE * 3 // 4:
                yield lines
                lines, size, count = _Lines([], lines.first + count, lines.offset + size), 0, 0
        lines.runs.append(b"".join(pending))
        del pending
        yield lines

    def _parse(self, lines: _Lines, stats: ReadStats) -> Iterator[TextBatch]:
        consumed = count = 0
        if not self._options.is_chat:
            field = self._options.field or "text"
            data, offsets, consumed, count = _native.extract_json_field(lines.runs, field)
            yield TextBatch(data, offsets, self._line_finder(lines))
            if consumed == sum(map(len, lines.runs)):
                return
        # From the first line that the fast path would not vouch for, json reads the rest.
        records, offset = Records(self._place, self._options, stats), lines.offset + consumed
        rest = b"".join(lines.runs)[consumed:].split(b"\n")
        for number, line in enumerate(rest, lines.first + count):
            for record in _records_on(line):
                records.add(number, record, partial(self._parse_line, offset))
            offset += len(line) + 1
        yield records.batch()

    def _parse_line(self, offset: int, line: bytes) -> Any:
        try:
            # Files joined with cat keep their BOMs.
            return DECODER.decode(line.decode().removeprefix("\ufeff").rstrip("\r"))
        except UnicodeDecodeError as error:
            raise ValueError(undecodable(self._file, offset + error.start, "UTF-8")) from None

    def _line_finder(self, lines: _Lines) -> Callable[[int], str]:
        filled: list[int] = []

        def place_of(index: int) -> str:
            if not filled:
                each = b"".join(lines.runs).split(b"\n")
                filled.extend(number for number, line in enumerate(each) if line.strip())
            return self._place(lines.first + filled[index])

        return place_of


def _records_on(line: bytes) -> list[bytes]:
    """A bare CR is white space, unless it ends lines as on an old Mac."""
    if b"\r" in line.strip():
        try:
            json.loads(line)
        except (ValueError, RecursionError):
            return [record for record in line.split(b"\r") if record.strip()]
    return [line] if line.strip() else []
