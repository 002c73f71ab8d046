"""Reads sources as batches, and plans how they are divided into parts and streams.

A reader cuts a file into *raw blocks*, which any thread can parse. A *read task* groups raw blocks
into about one block's worth of work. A *stream* is a sequence of read tasks that one thread at a
time advances. A *part* is a list of sources that can be read independently of the others.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, groupby, islice

import numpy as np

from tokmill import _native
from tokmill._base.record_kinds import PLURALS, TEXT
from tokmill._chat.chat_records import MESSAGES
from tokmill._corpus import blocks, file_formats
from tokmill._corpus.batch import Metadata, RawBlock, TextBatch
from tokmill._corpus.blocks import BLOCK_SIZE
from tokmill._corpus.charsets import charset_of
from tokmill._corpus.content_hash import FIRST_DOCUMENTS
from tokmill._corpus.csv_files import DelimitedReader
from tokmill._corpus.file_formats import HEAD_SIZE, compression_by_name
from tokmill._corpus.json_files import JsonReader, is_by_lines
from tokmill._corpus.opening import inputs_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import kind_of
from tokmill._corpus.source_hash import SourceHasher, summary_of_text
from tokmill._corpus.sources import Input, Source
from tokmill._corpus.stats import InputRead, ReadStats
from tokmill._corpus.steps import RecordSteps
from tokmill._corpus.tables import TableReader
from tokmill._corpus.text_files import FindCut, TextReader, as_records
from tokmill._corpus.values import Strings

PART_SIZE = 256 << 20
_USUAL_RATIO = 4  # the assumed compression ratio
_STREAM_SIZE = 4 << 20
_FILE_COST = 16 << 10  # opening a file takes as long as encoding so many bytes

_RECORD_READERS: dict[str, type[JsonReader | TableReader | DelimitedReader]] = {
    **dict.fromkeys(("json", "jsonl"), JsonReader),
    **dict.fromkeys(file_formats.TABLES, TableReader),
    **dict.fromkeys(file_formats.DELIMITED, DelimitedReader),
}
_COST_OF_A_BLOCK = 512  # so that empty files fill a read task too
_FILES_AT_ONCE = 64


def as_kind(options: ReadOptions, kind: str) -> ReadOptions:
    """Returns `options` set to read records of this kind."""
    if kind == TEXT:
        return options
    return replace(options, kind=kind, field=options.field or MESSAGES)


def detect_kind(sources: list[Source], options: ReadOptions, default: str = TEXT) -> ReadOptions:
    """Returns `options` with the kind of the first record.

    `default` is CHAT where the records cannot be texts.
    """
    record = _first_record(sources[0], options) if sources and options.field != MESSAGES else None
    return as_kind(options, kind_of(record if isinstance(record, dict) else "", options, default))


def _first_record(source: Source, options: ReadOptions) -> object:
    with source.replayable():
        for file in inputs_of(source, options, ReadStats()):
            reader = _RECORD_READERS.get(file.format)
            return reader(file, options).first_record() if reader else None
    return None


def _raw_blocks_of(
    file: Input, options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[RawBlock]:
    if file.format != "text":
        return _RECORD_READERS[file.format](file, options).raw_blocks(stats)
    steps = options.steps or RecordSteps()
    if not options.is_text and steps.transform is None:
        raise ValueError(
            f"{file.name}: {PLURALS[options.kind]} must be JSON Lines, JSON or a table, and by its "
            "name this is text; `format=` says otherwise, and `exclude=` leaves it out"
        )
    raw_blocks = TextReader(file, options, find_cut).raw_blocks()
    return as_records(raw_blocks, options) if steps.need_records else raw_blocks


@dataclass
class ReadTask:
    """About one block's worth of raw blocks, and the stats from reading them."""

    raw_blocks: list[RawBlock]
    stats: ReadStats

    def batches(self) -> Iterator[TextBatch]:
        """Parses the raw blocks, and joins neighbouring batches of whole texts."""
        parsed = (batch for raw_block in self.raw_blocks for batch in raw_block.parse(self.stats))
        filled = (batch for batch in parsed if len(batch))
        for are_whole, run in groupby(filled, lambda batch: batch.is_whole_texts):
            batches = list(run)
            yield from [TextBatch.joined(batches)] if are_whole and len(batches) > 1 else batches


def _read_one_by_one(
    sources: Iterable[Source], options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[RawBlock]:
    """Yields the sources' raw blocks. A source that has a label is hashed as it is read."""
    for source in sources:
        if not source.label:
            for file in inputs_of(source, options, stats):
                yield from _raw_blocks_of(file, options, stats, find_cut)
            continue
        hasher = SourceHasher(source)
        numbers = count()
        if source.start == 0 and options.has_transform:
            hashes = " ".join(first_documents_of(source, options))
            stats.note_input(source.key, InputRead(first_documents=hashes))
        for file in inputs_of(source, options, stats, hasher.hashing):
            label = source.label + file.name.removeprefix(source.name)  # within an archive
            for raw_block in _raw_blocks_of(file, options, stats, find_cut):
                is_early = source.start == 0 and next(numbers) < FIRST_DOCUMENTS
                key = source.key if is_early and not options.has_transform else None
                yield RawBlock(raw_block.size, partial(_parse_with_label, raw_block, label, key))
            stats.note_input(source.key, InputRead(lines=file.lines))
        stats.note_input(source.key, hasher.finish())


def _parse_with_label(
    raw_block: RawBlock, label: str, key: str | None, stats: ReadStats
) -> Iterator[TextBatch]:
    """Parses a raw block, and gives its documents their file's label.

    If the source's `key` is given, the hashes of the first documents are noted in `stats`.
    """
    for batch in raw_block.parse(stats):
        batch.metadata.files = np.array([label], object).repeat(len(batch))
        if key is not None:
            stats.note_input(key, InputRead(first_documents=" ".join(batch.first_hashes())))
        yield batch


def _read_together(
    sources: list[Source], options: ReadOptions, find_cut: FindCut, stats: ReadStats
) -> Iterator[TextBatch]:
    """Reads small text files in one native call. A file that is not plain is read on its own."""
    while sources:
        data, offsets = _native.read_plain_files([(s.location.path, s.length) for s in sources])
        plain = len(offsets) - 1
        taken = sources[:plain]
        not_plain = sources[plain : plain + 1]
        sources = sources[plain + 1 :]
        for source in taken:
            source.location.check_unchanged()
        stats.bytes_read += len(data)
        labels = np.array([source.label for source in taken], object)
        metadata = Metadata(np.ones(plain, np.int64), files=labels)
        batch = TextBatch(Strings(data, offsets), metadata, partial(_name_among, taken))
        for source, text in zip(taken, batch.texts() if any(labels) else (), strict=False):
            stats.note_input(source.key, summary_of_text(text))
        yield batch
        for raw_block in _read_one_by_one(not_plain, options, stats, find_cut):
            yield from raw_block.parse(stats)


def _name_among(sources: list[Source], index: int) -> str:
    return sources[index].name


def _raw_blocks_in(
    sources: Iterable[Source], options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[RawBlock]:
    is_records = not options.is_text or (options.steps or RecordSteps()).need_records
    is_whole = options.expects_utf8 and not (options.per_line or options.separator or is_records)

    def is_small_text(source: Source) -> bool:
        return is_whole and source.is_plain and source.length < blocks.BLOCK_SIZE // 16

    for are_small, run in groupby(sources, is_small_text):
        if not are_small:
            yield from _read_one_by_one(run, options, stats, find_cut)
            continue
        while group := list(islice(run, _FILES_AT_ONCE)):
            size = sum(source.length + _COST_OF_A_BLOCK for source in group)
            yield RawBlock(size, partial(_read_together, group, options, find_cut))


def _tasks_of(
    sources: Iterable[Source], options: ReadOptions, find_cut: FindCut
) -> Iterator[ReadTask]:
    stats = ReadStats()
    size = 0
    pending: list[RawBlock] = []
    try:
        for raw_block in _raw_blocks_in(sources, options, stats, find_cut):
            pending.append(raw_block)
            size += raw_block.size + _COST_OF_A_BLOCK
            if size >= blocks.BLOCK_SIZE // 2:
                yield ReadTask(pending, stats.take())
                pending, size = [], 0
    except ValueError:
        # The blocks so far may hold an earlier error, or be all that the caller needs.
        yield ReadTask(pending, stats.take())
        raise
    yield ReadTask(pending, stats.take())


def streams_of(
    sources: list[Source], options: ReadOptions, find_cut: FindCut
) -> list[Iterator[ReadTask]]:
    """Returns the sources as streams of read tasks, for `ordered_pool`."""
    return [_tasks_of(stream, options, find_cut) for stream in _plan_streams(sources)]


def read_batches(
    sources: list[Source], options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[TextBatch]:
    """Yields the sources' batches in order, on the calling thread."""
    for task in _tasks_of(sources, options, find_cut):
        stats.add(task.stats)
        task.stats = stats
        yield from task.batches()


def last_line_start(text: memoryview) -> int:
    return bytes(text).rfind(b"\n") + 1


def first_documents_of(source: Source, options: ReadOptions) -> list[str]:
    """Returns the hashes of a source's first documents.

    Errors in the file are ignored here, and reported when it is read in full. A `transform` may
    keep state, so it is not called, and the whole records are hashed instead.
    """
    if options.has_transform:
        options = replace(options, kind=TEXT, steps=RecordSteps(transform=ascii))
    hashes: list[str] = []
    with suppress(ValueError), source.replayable():
        raw_blocks = _read_one_by_one(
            [replace(source, label="")], options, ReadStats(), last_line_start
        )
        for raw_block in islice(raw_blocks, FIRST_DOCUMENTS):
            hashes += (
                each for batch in raw_block.parse(ReadStats()) for each in batch.first_hashes()
            )
            if len(hashes) >= FIRST_DOCUMENTS:
                break
    return hashes[:FIRST_DOCUMENTS]


# Dividing sources into parts and streams.


def _can_start_anywhere(source: Source, options: ReadOptions) -> bool:
    if source.is_compressed or not source.location.can_seek:
        return False
    if source.format == "jsonl" or (source.format == "text" and options.per_line):
        with source.location.open(sparsely=True) as file:
            start = file.read(BLOCK_SIZE)
        is_utf8 = charset_of(start[:HEAD_SIZE], source.name, options) is None
        return is_utf8 and (source.format == "text" or is_by_lines(start, options))
    return source.format == "parquet"


def plan_parts(sources: list[Source], options: ReadOptions, part_size: int) -> list[list[Source]]:
    """Groups small files and divides large ones. The plan depends on nothing but its arguments."""
    parts: list[list[Source]] = [[]]
    filled = 0
    for source in sources:
        is_divided = source.length > part_size and _can_start_anywhere(source, options)
        for byte_range in source.divided(part_size) if is_divided else [source]:
            ratio = _USUAL_RATIO if compression_by_name(source.location.path) else 1
            cost = byte_range.length * ratio
            if parts[-1] and filled + cost > part_size:
                parts.append([])
                filled = 0
            parts[-1].append(byte_range)
            filled += cost
    return parts


def _plan_streams(sources: list[Source]) -> list[list[Source]]:
    """Groups sources into streams that threads read in parallel. The grouping changes no result."""
    streams: list[list[Source]] = []
    filled = _STREAM_SIZE
    for source in sources:
        has_row_groups = source.format == "parquet" and source.is_read_in_place
        for byte_range in source.divided(_STREAM_SIZE) if has_row_groups else [source]:
            cost = _FILE_COST + byte_range.length * (_USUAL_RATIO if source.is_compressed else 1)
            if filled + cost > _STREAM_SIZE:
                streams.append([])
                filled = 0
            streams[-1].append(byte_range)
            filled += cost
    return streams
