"""Any sources as one stream of batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

from tokmill._base.files import Paths
from tokmill._chat.records import MESSAGES, has_chat_shape
from tokmill._corpus.batch import BATCH_SIZE, ReadStats, TextBatch
from tokmill._corpus.json_files import JsonReader
from tokmill._corpus.options import ChatOptions, ReadOptions
from tokmill._corpus.sources import Source, find_sources
from tokmill._corpus.tables import first_row, read_table
from tokmill._corpus.text_files import FindCut, read_text


def as_chat(options: ReadOptions) -> ChatOptions:
    return ChatOptions(**asdict(replace(options, field=options.field or MESSAGES)))


def detect_chat(sources: list[Source], options: ReadOptions) -> ReadOptions:
    """Judges by the first record: it has a conversation and no text, or `field` names a list."""
    if options.field == MESSAGES:
        return as_chat(options)
    record = _first_record(sources[0], options)
    if not isinstance(record, dict):
        return options
    if options.field is None:
        is_chat = "text" not in record and has_chat_shape(record)
    else:
        value = record.get(options.field)
        is_chat = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    return as_chat(options) if is_chat else options


def _first_record(source: Source, options: ReadOptions) -> object:
    if source.size is None or source.format == "text":  # a pipe can be read only once
        return None
    if source.format in ("json", "jsonl"):
        return JsonReader(source, options, ReadStats()).first_record()
    # A compressed table would have to be unpacked twice.
    return None if source.compression else first_row(source, options.field)


def read_source(
    source: Source, options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[TextBatch]:
    if source.format in ("json", "jsonl"):
        return JsonReader(source, options, stats).batches()
    if source.format == "text" and options.is_chat:
        raise ValueError(
            f"{source.name}: chat data must be JSON Lines, JSON or a table, and by its name this "
            "is text; `format=` says otherwise"
        )
    if source.format == "text":
        return read_text(source, options, stats, find_cut)
    return read_table(source, options, stats)


def _join(batches: list[TextBatch]) -> TextBatch:
    if len(batches) == 1:
        return batches[0]
    return TextBatch.of([batch.texts()[0] for batch in batches], lambda i: batches[i].place_of(0))


def _gather_small_files(batches: Iterable[TextBatch]) -> Iterator[TextBatch]:
    """One small file is too little work to share among threads."""
    held: list[TextBatch] = []
    size = 0
    for batch in batches:
        if len(batch) == 0 and not batch.conversations:
            continue
        is_whole = batch.starts_document and batch.ends_document and batch.conversations is None
        joins = is_whole and len(batch) == 1
        if joins:
            held.append(batch)
            size += len(batch.data) + 256
        if held and (size >= BATCH_SIZE or not joins):
            yield _join(held)
            held, size = [], 0
        if not joins:
            yield batch
    if held:
        yield _join(held)


def read_batches(
    sources: list[Source],
    options: ReadOptions,
    stats: ReadStats,
    find_cut: FindCut,
    ahead: bool = True,
) -> Iterator[TextBatch]:
    """Yields the sources' documents in order, reading the next batch while the last is in use."""
    each = (batch for source in sources for batch in read_source(source, options, stats, find_cut))
    batches = _gather_small_files(each)
    if not ahead or any(source.size is None for source in sources):
        yield from batches  # a thread blocked on a pipe could not be stopped by Ctrl-C
        return
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _last_line_start(text: bytes) -> int:
    return text.rfind(b"\n") + 1


def sample_of(
    files: Paths, read_options: dict[str, Any], size: int, pipes: bool = True
) -> list[str]:
    """Returns the first documents, up to `size` bytes of them."""
    options = ReadOptions(**read_options)
    sources = [s for s in find_sources(files, options) if pipes or s.size is not None]
    options = detect_chat(sources, options) if sources else options
    sample = []
    for batch in read_batches(sources, options, ReadStats(), _last_line_start, ahead=False):
        for text in batch.texts():
            sample.append(text[:size].decode("utf-8", "ignore"))
            if (size := size - len(text)) <= 0:
                return sample
    return sample
