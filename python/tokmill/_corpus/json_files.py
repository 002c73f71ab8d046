"""JSON Lines, and JSON files that hold an array of records."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any

from tokmill import _native
from tokmill._base.arguments import to_utf8
from tokmill._chat.records import read_record
from tokmill._corpus.batch import BATCH_SIZE, MAX_DOCUMENT_SIZE, ReadStats, TextBatch
from tokmill._corpus.charsets import undecodable, utf8_blocks
from tokmill._corpus.json_values import DECODER, TOO_DEEP, TOO_LONG, JsonValues
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source
from tokmill._corpus.streams import first_byte, peek


class JsonReader:
    def __init__(self, source: Source, options: ReadOptions, stats: ReadStats) -> None:
        self._source = source
        self._options = options
        self._stats = stats
        self._field = options.field or "text"
        self._line = 1
        self._documents: list[Any] = []  # texts or conversations
        self._lines: list[int] = []  # of each

    def batches(self) -> Iterator[TextBatch]:
        blocks, is_lines = self._open()
        if is_lines:
            yield from self._read_lines(blocks)
            return
        size = 0
        for line, record, length in JsonValues(blocks, self._source).items():
            self._add(line, lambda: record)  # noqa: B023
            if (size := size + length) >= BATCH_SIZE:
                size = 0
                yield self._take()
        yield self._take()

    def first_record(self) -> Any:
        """Returns the first record, or None if it cannot be read."""
        try:
            blocks, is_lines = self._open()
            if is_lines:
                lines = bytes(next(self._whole_lines(blocks)))
                return json.loads(lines.lstrip().partition(b"\n")[0])
            return next(JsonValues(blocks, self._source).items())[1]
        except (ValueError, StopIteration, RecursionError):
            return None

    def _open(self) -> tuple[Iterator[bytes], bool]:
        """Returns the blocks, and whether they hold a record on each line."""
        head, blocks = peek(utf8_blocks(self._source, self._options, self._stats, check=False))
        is_indented = self._source.end is None and re.match(rb"\s*[\[{][ \t]*[\r\n]", head)
        is_array = self._source.format == "json" and re.match(rb"\s*\[", head)
        return blocks, not (is_indented or is_array)

    @cached_property
    def _lines_before(self) -> int:
        lines, left = 0, first_byte(self._source)
        if left:
            with open(self._source.path, "rb") as file:
                while block := file.read(min(left, BATCH_SIZE)):
                    lines, left = lines + block.count(b"\n"), left - len(block)
        return lines

    def _place(self, line: int) -> str:
        if self._options.skip_bad and self._source.start:  # or each part counts from the top
            return f"{self._source.name}, line {line} after byte {self._source.start}"
        return f"{self._source.name}, line {self._lines_before + line}"

    def _add(self, line: int, parse: Callable[[], Any]) -> None:
        try:
            if self._options.is_chat:
                self._documents.append(read_record(parse(), self._field))
            else:
                self._documents.append(to_utf8(self._text_of(parse())))
        except json.JSONDecodeError as error:
            problem = f"not valid JSON ({error.msg} at column {error.colno})"
        except RecursionError:
            problem = TOO_DEEP
        except ValueError as error:
            problem = str(error)
        else:
            self._lines.append(line)
            return
        self._stats.reject(f"{self._place(line)}: {problem}", self._options.skip_bad)

    def _text_of(self, record: Any) -> Any:
        if isinstance(record, str) and self._options.field is None:
            return record
        if not isinstance(record, dict):
            raise ValueError(f"expected an object with a {self._field!r} field")
        if self._field not in record:
            fields = ", ".join(map(repr, list(record)[:20])) or "none"
            raise ValueError(
                f"no field {self._field!r} (there are: {fields}); choose with `field=`"
            )
        if not isinstance(record[self._field], str):
            raise ValueError(f"the field {self._field!r} is not a string")
        return record[self._field]

    def _take(self) -> TextBatch:
        documents, lines = self._documents, self._lines
        self._documents, self._lines = [], []
        make = TextBatch.of_conversations if self._options.is_chat else TextBatch.of
        return make(documents, lambda i: self._place(lines[i]))

    def _whole_lines(self, blocks: Iterable[bytes]) -> Iterator[bytes | memoryview]:
        """Regroups blocks to end at line ends, copying only the lines that span two."""
        pending: list[bytes] = []
        for block in blocks:
            if not (first_end := block.find(b"\n") + 1):
                pending.append(block)
                if sum(map(len, pending)) > MAX_DOCUMENT_SIZE:
                    raise ValueError(f"{self._place(self._line)}: {TOO_LONG}")
                continue
            start, end = first_end if pending else 0, block.rfind(b"\n") + 1
            if pending:
                yield b"".join([*pending, block[:start]])
            yield memoryview(block)[start:end]
            pending = [block[end:]] if end < len(block) else []
        yield b"".join(pending)

    def _read_lines(self, blocks: Iterable[bytes]) -> Iterator[TextBatch]:
        offset = 0
        for lines in self._whole_lines(blocks):
            consumed = 0
            if not self._options.is_chat:
                data, offsets, consumed, count = _native.extract_json_field(lines, self._field)
                yield TextBatch(data, offsets, self._line_finder(lines, self._line))
                self._line += count
            # From the first line that the fast path would not vouch for, json reads the block.
            offset += consumed
            for line in bytes(lines[consumed:]).splitlines(keepends=True):
                if line.strip():
                    self._add(self._line, lambda: self._parse_line(line, offset))  # noqa: B023
                self._line += line.endswith(b"\n")
                offset += len(line)
            if self._documents:
                yield self._take()

    def _parse_line(self, line: bytes, offset: int) -> Any:
        try:
            # Files joined with cat keep their BOMs.
            return DECODER.decode(line.decode().removeprefix("\ufeff").rstrip("\r\n"))
        except UnicodeDecodeError as error:
            offset += first_byte(self._source) + error.start
            raise ValueError(undecodable(self._source, offset, "UTF-8")) from None

    def _line_finder(self, lines: bytes | memoryview, first: int) -> Callable[[int], str]:
        @cache
        def filled() -> list[int]:
            return [n for n, line in enumerate(bytes(lines).split(b"\n")) if line.strip()]

        return lambda index: self._place(first + filled()[index])
