"""What an iterator yields: texts, or else conversations and `(ids, mask)` pairs."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._base.arrow_values import records_in, without_any_nulls
from tokmill._chat.records import has_chat_shape, read_record
from tokmill._corpus.batch import TextBatch, batches_of_texts
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoding import Encoded, encode_documents
from tokmill._prepare.job import Job

_ITEMS_AT_ONCE = 512


def items_of(given: Iterable[Any]) -> Iterator[Any]:
    """A data set's rows are read as its files' would be."""
    datasets = sys.modules.get("datasets")
    if datasets is None or not isinstance(given, (datasets.Dataset, datasets.IterableDataset)):
        return iter(given)
    if isinstance(given, datasets.Dataset) and given.format["type"] != "custom":
        tables = given.with_format("arrow", columns=given.format["columns"]).iter(_ITEMS_AT_ONCE)
        return chain.from_iterable(map(_rows_of, tables))
    if isinstance(given, datasets.IterableDataset) and given.features is not None:
        return chain.from_iterable(map(_rows_of, given.with_format("arrow").iter(_ITEMS_AT_ONCE)))
    return map(without_any_nulls, given)


def _rows_of(table: Any) -> Iterator[Any]:
    """A null column is kept, so that a missing text is refused as such."""
    nulls = dict.fromkeys(table.schema.names)
    return (nulls | record for record in records_in(table))


def is_text(item: object) -> bool:
    """What is nothing that we know counts as text, and is refused as such."""
    if isinstance(item, Mapping):
        return "text" in item or not has_chat_shape(item)
    return not isinstance(item, (list, tuple))


def is_pair(item: object) -> bool:
    if not isinstance(item, (list, tuple)) or len(item) != 2:
        return False
    return all(isinstance(half, (list, tuple)) or hasattr(half, "shape") for half in item)


def only_pairs(items: Iterable[Any]) -> Iterator[Any]:
    """A store that began with pairs has no template, and plain markers are not the model's."""
    for item in items:
        if not is_pair(item):
            raise ValueError(
                "a conversation follows (ids, mask) pairs; "
                'give `chat_template="model"` for the tokenizer\'s own, or "plain"'
            )
        yield item


def encode_items(job: Job, items: Iterable[Any], stats: ReadStats) -> Iterator[Encoded]:
    if not job.is_chat:
        texts = (item.get("text", item) if isinstance(item, Mapping) else item for item in items)
        yield from (encode_documents(job, b, stats) for b in batches_of_texts(texts, stats))
        return
    for are_pairs, run in groupby(enumerate(items), lambda numbered: is_pair(numbered[1])):
        # Each is read as it comes, since a generator may yield one list again and again.
        read = _read_each(job, run, are_pairs, stats)
        while some := dict(islice(read, _ITEMS_AT_ONCE)):
            yield _join_pairs(list(some.values())) if are_pairs else _encode(job, some, stats)


def _read_each(
    job: Job, items: Iterable[tuple[int, Any]], are_pairs: bool, stats: ReadStats
) -> Iterator[tuple[str, Any]]:
    """Yields each item's place, and its conversation or its two arrays."""
    for number, item in items:
        place = f"conversation {number}"
        try:
            read = _read_pair(job, *item) if are_pairs else read_record(item)
        except ValueError as error:
            stats.reject(f"{place}: {error}", job.read.skip_bad)
        else:
            yield place, read


def _encode(job: Job, by_place: dict[str, Any], stats: ReadStats) -> Encoded:
    batch = TextBatch.of_conversations(list(by_place.values()), list(by_place).__getitem__)
    stats.bytes_read += len(batch.data)
    return encode_documents(job, batch, stats)


def _read_pair(job: Job, given_ids: Any, given_mask: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    ids, mask = np.asarray(given_ids), np.asarray(given_mask)
    if ids.ndim != 1 or ids.shape != mask.shape:
        raise ValueError(f"ids and mask must be of one length, not {ids.shape} and {mask.shape}")
    if mask.dtype.kind not in "biuf" or not ((mask == 0) | (mask == 1)).all():
        raise ValueError("a mask may hold only 0 and 1")
    if not mask.any():
        raise ValueError("its mask is empty, so it has nothing to learn")
    if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() > job.tokenizer.max_id:
        raise ValueError(
            f"ids must be whole numbers from 0 to {job.tokenizer.max_id}; "
            "give the `encoding=` that made them"
        )
    return ids.astype(job.tokenizer.id_dtype()), mask.astype(np.uint8)


def _join_pairs(pairs: list[tuple[NDArray[Any], NDArray[Any]]]) -> Encoded:
    ids, masks = zip(*pairs, strict=True)
    lengths = np.array([len(each) for each in ids], dtype=np.int64)
    return Encoded(np.concatenate(ids), lengths, np.concatenate(masks))
