"""Reads JSON Lines, and JSON files that hold an array of records."""

from __future__ import annotations

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._corpus import batch, blocks, file_formats
from tokmill._corpus.batch import Metadata, RawBlock, TextBatch
from tokmill._corpus.charsets import checked_utf8, undecodable, utf8_blocks
from tokmill._corpus.json_values import DECODER, TOO_LONG, Item, JsonValues, NotJson
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import RecordCollector, filtered, is_document
from tokmill._corpus.sources import Input
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.steps import RecordSteps
from tokmill._corpus.values import Strings, values_in

_WRAPPER_KEYS = ("data", "records", "rows", "items", "examples", "instances", "texts")
_WRAPPER_KEY = re.compile(rb'(?i)"(%s)"\s*:\s*\[' % "|".join(_WRAPPER_KEYS).encode())


class _Lines(NamedTuple):
    """Consecutive whole lines of a file, not yet parsed."""

    runs: list[bytes | memoryview]  # each of whole lines
    first: int  # the first line's number
    offset: int


def holds_documents(file: Input, options: ReadOptions) -> tuple[bool, Input]:
    """Returns whether the first record is a document, and the file rewound to its start."""
    taken: list[bytes] = []

    def remembered() -> Iterator[bytes]:
        for block in file.blocks:
            taken.append(block)
            yield block

    record = JsonReader(replace(file, blocks=remembered()), options).first_record()
    return is_document(record, options), replace(file, blocks=chain(iter(taken), file.blocks))


class _Layout(Enum):
    """How a file's records are arranged."""

    LINES = auto()
    VALUES = auto()  # arrays of records, or records that span lines
    WRAPPED = auto()  # as in {"data": [...]}


def _wrapped_items(values: JsonValues, options: ReadOptions) -> Iterator[Item]:
    without_steps = replace(options, steps=None)

    def is_record(item: Any) -> bool:
        return isinstance(item, dict) and ("text" in item or is_document(item, without_steps))

    return values.wrapped_items(_WRAPPER_KEYS, is_record)


def _layout_of(start: bytes, format: str, options: ReadOptions) -> _Layout:
    """Detects the layout from a file's first block, `start`, which may end within a value."""

    def first_of(read: Callable[[JsonValues], Any]) -> Any:
        try:
            return read(JsonValues([start], ""))
        except (NotJson, UnicodeDecodeError, StopIteration):
            return None

    if options.is_evaluation_set and format == "json":
        return _Layout.VALUES
    if re.match(rb"\s*\[", start):
        # This is an array of records, unless each line is a list of messages or of ids.
        item = first_of(lambda values: next(values.items()).value)
        is_record = isinstance(item, dict) and not item.keys() & {"role", "from"}
        if format == "json" or is_record or (item is None and re.match(rb"\s*\[\s*\{", start)):
            return _Layout.VALUES
    elif _WRAPPER_KEY.search(start, 0, 1 << 16) and not options.is_evaluation_set:
        has_own_text = is_document(first_of(JsonValues.first_value), replace(options, steps=None))
        item = first_of(lambda values: next(_wrapped_items(values, options)).value)
        is_one_of_lines = format == "jsonl" and re.search(rb"\}\s*\n\{", start)
        if not (has_own_text or is_one_of_lines) and is_document(item, options):
            return _Layout.WRAPPED
    return _Layout.VALUES if re.match(rb"\s*[\[{][ \t]*[\r\n]", start) else _Layout.LINES


def is_by_lines(start: bytes, options: ReadOptions) -> bool:
    """Whether a .jsonl file that starts so has a record on each line."""
    return _layout_of(start.removeprefix(BOM_UTF8), "jsonl", options) is _Layout.LINES


class JsonReader:
    """Reads the records of a JSON or JSON Lines file."""

    def __init__(self, file: Input, options: ReadOptions) -> None:
        self._file = file
        self._options = options
        self._steps = options.steps or RecordSteps()

    def _new_records(self, stats: ReadStats, layout: _Layout) -> RecordCollector:
        """Returns an empty collector.

        It takes a list for ids only if the file's first record is a list. Otherwise a list is a bad
        record.
        """
        start = rb"\s*\[" if layout is _Layout.LINES else rb"[^\[]*\[\s*\["
        takes_lists = bool(re.match(start, self._start_of_file))
        return RecordCollector(self._place, self._options, stats, takes_lists=takes_lists)

    @cached_property
    def _start_of_file(self) -> bytes:
        head, source = self._file.head, self._file.source
        if source is not None and source.start:
            with source.location.open(sparsely=True) as file:
                head = file.read(file_formats.HEAD_SIZE)
        return file_formats.decoded(head).encode(errors="replace")

    def raw_blocks(self, stats: ReadStats) -> Iterator[RawBlock]:
        content, layout = self._open()
        if layout is _Layout.LINES:
            for lines in self._whole_lines(content):
                yield RawBlock(sum(map(len, lines.runs)), partial(self._parse, lines))
            return
        records, size = self._new_records(stats, layout), 0
        for number, item in enumerate(self._items(checked_utf8(content, self._file), layout), 1):
            records.add(item.line, item.value, origin=number)
            size += item.length
            if size >= blocks.BLOCK_SIZE:
                yield records.raw_block()
                records, size = self._new_records(stats, layout), 0
        yield records.raw_block()

    def first_record(self) -> Any:
        """Returns the first record, or None if it is not JSON."""
        try:
            return next(self._items(*self._open())).value
        except (NotJson, UnicodeDecodeError, StopIteration):
            return None

    def _open(self) -> tuple[Iterator[bytes], _Layout]:
        content = utf8_blocks(self._file, self._options, check=False)
        if self._file.source is not None and self._file.source.end is not None:
            return content, _Layout.LINES  # Only files of this layout are divided into ranges.
        _, content = blocks.peek(content)
        start = next(content, b"")
        return chain([start], content), _layout_of(start, self._file.format, self._options)

    def _items(self, content: Iterable[bytes], layout: _Layout) -> Iterator[Item]:
        values = JsonValues(content, self._file.name)
        return (
            _wrapped_items(values, self._options) if layout is _Layout.WRAPPED else values.items()
        )

    def _place(self, line: int) -> str:
        return self._file.place_of_line(line, is_one_of_many=self._options.skip_bad)

    def _whole_lines(self, content: Iterable[bytes]) -> Iterator[_Lines]:
        """Regroups blocks to end at line ends, copying only the lines that span two."""
        lines, size, count = _Lines([], 1, 0), 0, 0
        pending: list[bytes] = []
        pending_size = 0
        for block in content:
            if not (end := block.rfind(b"\n") + 1):
                pending.append(block)
                pending_size += len(block)
                if pending_size > batch.MAX_DOCUMENT_SIZE:
                    yield lines  # These may hold an earlier error.
                    raise ValueError(f"{self._place(lines.first + count)}: {TOO_LONG}")
                continue
            start = block.find(b"\n") + 1
            lines.runs.extend([b"".join([*pending, block[:start]]), memoryview(block)[start:end]])
            size += pending_size + end
            count += _native.count_line_ends(block)
            pending, pending_size = [block[end:]], len(block) - end
            if size >= blocks.BLOCK_SIZE * 3 // 4:
                yield lines
                lines = _Lines([], lines.first + count, lines.offset + size)
                size = count = 0
        lines.runs.append(b"".join(pending))
        del pending
        self._file.lines = lines.first - 1 + count
        yield lines

    def _parse(self, lines: _Lines, stats: ReadStats) -> Iterator[TextBatch]:
        consumed = count = 0
        if self._options.is_text and self._steps.transform is None:
            with suppress(ValueError):  # a value that cannot be filtered by
                texts, count, consumed = self._parse_natively(lines, stats)
                yield texts
            if consumed == sum(map(len, lines.runs)):
                return
        # Python's json parses the rest, from the first line that the fast path did not accept.
        records = self._new_records(stats, _Layout.LINES)
        offset = lines.offset + consumed
        rest = b"".join(lines.runs)[consumed:].split(b"\n")
        for number, line in enumerate(rest, lines.first + count):
            for record in _records_on(line):
                records.add(number, record, partial(self._parse_line, offset))
            offset += len(line) + 1
        yield from records.batches()

    def _parse_natively(self, lines: _Lines, stats: ReadStats) -> tuple[TextBatch, int, int]:
        """Runs the fast path. Returns the texts, and how many lines and bytes it consumed."""
        steps = self._steps
        field = self._options.field or "text"
        strings, numbers, count, consumed, others = _native.extract_json_field(
            lines.runs, field, steps.fields
        )
        columns = {}
        for name, (values, is_in_any_record) in zip(steps.fields, others, strict=True):
            columns[name] = Strings(*values)
            if is_in_any_record:
                stats.fields_seen.add(name)
        numbers += lines.first
        metadata = Metadata(numbers, [columns[name] for name in steps.keep])
        texts = TextBatch(Strings(*strings), metadata, lambda index: self._place(numbers[index]))
        tested = {name: values_in(columns[name].data) for name in steps.filter.fields}
        return filtered(texts, tested, steps, stats), count, consumed

    def _parse_line(self, offset: int, line: bytes) -> Any:
        try:
            # Files joined with cat keep their BOMs.
            return DECODER.decode(line.decode().removeprefix("\ufeff").rstrip("\r"))
        except UnicodeDecodeError as error:
            raise ValueError(undecodable(self._file, offset + error.start, "UTF-8")) from None


def _records_on(line: bytes) -> list[bytes]:
    """Returns a line's records. A bare CR separates records only if the line is not valid JSON."""
    if b"\r" in line.strip():
        try:
            json.loads(line)
        except (ValueError, RecursionError):
            return [record for record in line.split(b"\r") if record.strip()]
    return [line] if line.strip() else []
