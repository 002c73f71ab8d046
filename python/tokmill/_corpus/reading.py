"""Any sources as batches: in lanes for several threads, or as one stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from typing import Any

from tokmill import _native
from tokmill._base.files import Paths
from tokmill._chat.records import MESSAGES, has_chat_shape
from tokmill._corpus import blocks, kinds
from tokmill._corpus.batch import Parcel, TextBatch
from tokmill._corpus.delimited import DelimitedReader
from tokmill._corpus.finding import find_sources
from tokmill._corpus.inputs import Input
from tokmill._corpus.json_files import JsonReader
from tokmill._corpus.opening import inputs_of
from tokmill._corpus.options import ChatOptions, ReadOptions
from tokmill._corpus.planning import plan_lanes
from tokmill._corpus.records import look_up
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.tables import TableReader
from tokmill._corpus.text_files import FindCut, TextReader

_RECORD_READERS: dict[str, type[JsonReader | TableReader | DelimitedReader]] = {
    **dict.fromkeys(("json", "jsonl"), JsonReader),
    **dict.fromkeys(kinds.TABLES, TableReader),
    **dict.fromkeys(kinds.DELIMITED, DelimitedReader),
}
_PARCEL_COST = 512  # so that empty files fill a load too
_FILES_AT_ONCE = 64


def as_chat(options: ReadOptions) -> ChatOptions:
    return ChatOptions(**vars(replace(options, field=options.field or MESSAGES)))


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
        value = look_up(record, options.field)
        is_chat = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    return as_chat(options) if is_chat else options


def _first_record(source: Source, options: ReadOptions) -> object:
    with source.looking():
        for file in inputs_of(source, options, ReadStats()):
            reader = _RECORD_READERS.get(file.format)
            return reader(file, options).first_record() if reader else None
    return None


def _parcels_of(
    file: Input, options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[Parcel]:
    if file.format != "text":
        return _RECORD_READERS[file.format](file, options).parcels(stats)
    if options.is_chat:
        raise ValueError(
            f"{file.name}: chat data must be JSON Lines, JSON or a table, and by its name this "
            "is text; `format=` says otherwise, and `exclude=` leaves it out"
        )
    return TextReader(file, options, find_cut).parcels()


@dataclass
class Load:
    """About a block's worth of parcels, and what was met on the way to them."""

    parcels: list[Parcel]
    stats: ReadStats

    def batches(self) -> Iterator[TextBatch]:
        parsed = (batch for parcel in self.parcels for batch in parcel.parse(self.stats))
        filled = (batch for batch in parsed if len(batch) or batch.conversations)
        for are_whole, run in groupby(filled, lambda batch: batch.is_whole_texts):
            batches = list(run)
            yield from [TextBatch.joined(batches)] if are_whole and len(batches) > 1 else batches


def _read_one_by_one(
    sources: Iterable[Source], options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[Parcel]:
    for source in sources:
        for file in inputs_of(source, options, stats):
            yield from _parcels_of(file, options, stats, find_cut)


def _read_together(
    sources: list[Source], options: ReadOptions, find_cut: FindCut, stats: ReadStats
) -> Iterator[TextBatch]:
    while sources:
        data, offsets = _native.read_plain_files([(s.location.path, s.length) for s in sources])
        count = len(offsets) - 1
        taken, odd, sources = sources[:count], sources[count : count + 1], sources[count + 1 :]
        for source in taken:
            source.location.check_unchanged()
        stats.bytes_read += len(data)
        yield TextBatch(data, offsets, partial(_name_among, taken))
        for parcel in _read_one_by_one(odd, options, stats, find_cut):
            yield from parcel.parse(stats)


def _name_among(sources: list[Source], index: int) -> str:
    return sources[index].name


def _parcels_in(
    sources: Iterable[Source], options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[Parcel]:
    is_whole = options.expects_utf8 and not (
        options.per_line or options.separator or options.is_chat
    )

    def is_small_text(source: Source) -> bool:
        return is_whole and source.is_plain and source.length < blocks.BLOCK_SIZE // 16

    for are_small, run in groupby(sources, is_small_text):
        if not are_small:
            yield from _read_one_by_one(run, options, stats, find_cut)
            continue
        while some := list(islice(run, _FILES_AT_ONCE)):
            size = sum(source.length + _PARCEL_COST for source in some)
            yield Parcel(size, partial(_read_together, some, options, find_cut))


def _loads_of(sources: Iterable[Source], options: ReadOptions, find_cut: FindCut) -> Iterator[Load]:
    stats, size = ReadStats(), 0
    held: list[Parcel] = []
    try:
        for parcel in _parcels_in(sources, options, stats, find_cut):
            held.append(parcel)
            if (size := size + parcel.size + _PARCEL_COST) >= blocks.BLOCK_SIZE // 2:
                yield Load(held, stats.take())
                held, size = [], 0
    except ValueError:
        yield Load(held, stats.take())  # which may have an earlier fault, or be enough
        raise
    yield Load(held, stats.take())


def lanes_of(
    sources: list[Source], options: ReadOptions, find_cut: FindCut
) -> list[Iterator[Load]]:
    return [_loads_of(lane, options, find_cut) for lane in plan_lanes(sources)]


def read_batches(
    sources: list[Source], options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[TextBatch]:
    for load in _loads_of(sources, options, find_cut):
        stats.add(load.stats)
        load.stats = stats
        yield from load.batches()


def _last_line_start(text: memoryview) -> int:
    return bytes(text).rfind(b"\n") + 1


def sample_of(
    files: Paths, read_options: dict[str, Any], size: int, pipes: bool = True
) -> list[str]:
    """Returns the first documents, up to `size` bytes of them."""
    options = ReadOptions(**read_options)
    sources = find_sources(files, options, ReadStats())
    sources = [source for source in sources if pipes or source.location.size is not None]
    return sample_from(sources, options, size)


def sample_from(sources: list[Source], options: ReadOptions, size: int) -> list[str]:
    options = detect_chat(sources, options) if sources else options
    sample = []
    for batch in read_batches(sources, options, ReadStats(), _last_line_start):
        for text in batch.texts():
            sample.append(text[:size].decode("utf-8", "ignore"))
            if (size := size - len(text)) <= 0:
                return sample
    return sample
