"""Batches an iterator's items: texts, records, conversations, ids, or ids with masks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from typing import Any

from tokmill._base.record_kinds import CHAT, TEXT
from tokmill._corpus.batch import BATCH_SIZE, TextBatch, batches_of_texts
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import (
    ProcessedRecord,
    RecordCollector,
    is_ids,
    is_ids_and_mask,
    kind_of,
)
from tokmill._corpus.stats import ReadStats


class ItemReader:
    """An iterator's items, filtered and transformed. Each is read once, as it comes."""

    def __init__(self, items: Iterable[Any], options: ReadOptions, stats: ReadStats) -> None:
        self._stats = stats
        self._options = options
        self._noun = "item"  # what an error calls one
        self._has_steps = options.steps is not None and options.steps.need_records
        self._remaining = self._processed(items) if self._has_steps else iter(items)
        self._first = list(islice(self._remaining, 1))

    def _place(self, number: int) -> str:
        return f"{self._noun} {number}"

    def _processed(self, items: Iterable[Any]) -> Iterator[ProcessedRecord]:
        records = RecordCollector(self._place, self._options, self._stats)
        processed = (records.process(number, item) for number, item in enumerate(items))
        return filter(None, processed)

    def _first_record(self) -> Any:
        first = self._first[0] if self._first else ""
        return first.record if isinstance(first, ProcessedRecord) else first

    @property
    def is_empty(self) -> bool:
        return not self._first

    def kind(self, default: str) -> str:
        return kind_of(self._first_record(), self._options, default)

    @property
    def starts_with_ids_and_mask(self) -> bool:
        return is_ids_and_mask(self._first_record())

    def batches(self, options: ReadOptions, only_ids_with_masks: bool) -> Iterator[TextBatch]:
        """Yields the items in batches. `options` has the kind that the first item showed."""
        self._noun = {TEXT: "text", CHAT: "conversation"}.get(options.kind, "record")
        items = chain(self._first, self._remaining)
        if self._has_steps:
            return self._as_records(items, options, only_ids_with_masks)
        if not options.is_text:
            return self._as_records(_numbered(items, 0), options, only_ids_with_masks)
        return self._as_texts(items, options)

    def _as_texts(self, items: Iterable[Any], options: ReadOptions) -> Iterator[TextBatch]:
        """Yields batches of texts. Plain strings take a fast path that builds no records."""
        done = 0
        for are_texts, run in groupby(items, lambda item: isinstance(item, (str, bytes))):
            if are_texts:
                for batch in batches_of_texts(run, self._stats, done):
                    done += len(batch)
                    yield batch
                continue
            records = RecordCollector(self._place, options, self._stats)
            for processed in _numbered(run, done):
                item = processed.record
                done += 1
                if not (isinstance(item, (Mapping, list, tuple)) or is_ids(item)):
                    raise TypeError(f"text {done - 1} is a {type(item).__name__}, not str or bytes")
                yield from self._collect(processed, records)
            yield from self._flush(records)

    def _as_records(
        self, items: Iterable[ProcessedRecord], options: ReadOptions, only_ids_with_masks: bool
    ) -> Iterator[TextBatch]:
        records = RecordCollector(self._place, options, self._stats)
        for processed in items:
            if only_ids_with_masks and not is_ids_and_mask(processed.record):
                raise ValueError(
                    "a conversation follows (ids, mask) pairs; "
                    'give `chat_template="model"` for the tokenizer\'s own, or "plain"'
                )
            yield from self._collect(processed, records)
        yield from self._flush(records)

    def _collect(self, processed: ProcessedRecord, records: RecordCollector) -> list[TextBatch]:
        """Adds a record. Returns the collected batches once they are large enough."""
        records.add_processed(processed, origin=processed.number + 1)
        return self._flush(records) if records.size >= BATCH_SIZE // 2 else []

    def _flush(self, records: RecordCollector) -> list[TextBatch]:
        batches = records.batches()
        self._stats.bytes_read += sum(batch.size for batch in batches)
        return batches


def _numbered(items: Iterable[Any], first: int) -> Iterator[ProcessedRecord]:
    return (ProcessedRecord(number, item, []) for number, item in enumerate(items, first))
