"""The stores that are being curated, as one list of documents that any worker can read from.

Documents are numbered through all the stores, the held-out ones first. So of two equal documents,
the one with the lower number is kept. A record's number is that of its first document.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._corpus.batch import Metadata
from tokmill._corpus.values import Strings, line_of
from tokmill._prepare.encoded import Encoded
from tokmill._store.manifest import (
    ANSWER_ARRAYS,
    CHOSEN_LENGTH,
    ENDS,
    ENDS_RECORD,
    FILE_NAMES,
    IDS,
    MASK,
    PROMPT_LENGTH,
    RECORD_NUMBERS,
    Shard,
    column_arrays,
)
from tokmill._store.storage import LocalStorage, Storage
from tokmill._store.tokmill_data import TokmillData, file_names_in

Numbers = NDArray[np.int64]

_BLOCK_TOKENS = 1 << 20  # enough to spread the cost of a read, and few enough to stay in the cache
_BLOCK_RECORDS = 1 << 14
_SMALL_GAP = 16 << 10  # bytes, which are quicker to read than to skip
_MIN_PROMPT_TOKENS = 4
_FEW_READS = 8  # A local file that needs more reads than this is mapped instead.


@dataclass(frozen=True)
class InputShard:
    """One shard of one of the stores."""

    storage: Storage
    split: str
    shard: Shard
    columns: list[str]


def _shards_of(data: TokmillData) -> list[InputShard]:
    storage, columns = data.files.storage, data.manifest.columns
    return [InputShard(storage, data.split, shard, columns) for shard in data.shards]


class Corpus:
    """The shards of all the stores, in the order of their documents. It pickles, for workers."""

    def __init__(self, stores: Sequence[TokmillData]) -> None:
        held_out = [[] if each.held_out is None else _shards_of(each.held_out) for each in stores]
        by_store = [*held_out, *map(_shards_of, stores)]
        self.shards = [shard for shards in by_store for shard in shards]
        sizes = [each.shard.documents for each in self.shards]
        self.first_documents = np.cumsum([0, *sizes], dtype=np.int64)
        first_shards = np.cumsum([0, *map(len, by_store)])
        self._first_of_stores = self.first_documents[first_shards]
        self._store_count = len(stores)
        self.held_out = int(self._first_of_stores[len(stores)])  # a number of documents
        self.size = int(self.first_documents[-1])
        self.tokens = sum(each.shard.tokens for each in self.shards)

        manifest = stores[0].manifest
        self.kind, self.dtype = manifest.kind, np.dtype(manifest.dtype)
        self.has_mask = manifest.has_loss_mask
        # Whether a store has kept related records on one side of its split, which must stay so.
        self.is_split_by_content = any(
            each.held_out is not None and each.manifest.options.get("validation_by") == "content"
            for each in stores
        )
        self.columns = list(dict.fromkeys(c for each in stores for c in each.manifest.columns))

    def places_of(self, documents: Numbers) -> tuple[Numbers, Numbers]:
        """Returns each one's store, and its number in that store or in its held-out split."""
        index = self._first_of_stores.searchsorted(documents, "right") - 1
        return index % self._store_count, documents - self._first_of_stores[index]

    def _readers(self, records: Numbers) -> Iterator[tuple[_ShardReader, Numbers]]:
        """`records` are in order. Yields each shard that has any, with their numbers within it."""
        edges = records.searchsorted(self.first_documents)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            first = int(self.first_documents[number])
            reader = _ShardReader(self.shards[number], first)
            yield reader, records[edges[number] : edges[number + 1]] - first

    def records_in(self, documents: range) -> Numbers:
        """Returns those of these documents that begin a record."""
        found = [np.empty(0, np.int64)]
        for reader, some in self._readers(np.arange(documents.start, documents.stop)):
            starts = reader.record_starts
            found.append(reader.first + (some if starts is None else some[np.isin(some, starts)]))
        return np.concatenate(found)

    def sizes_of(self, records: Numbers) -> Numbers:
        """Returns how many documents each has."""
        sizes = (reader.ends_of(some) - some for reader, some in self._readers(records))
        return np.concatenate([records[:0], *sizes])

    def blocks(self, records: Numbers) -> Iterator[Block]:
        """`records` are in order."""
        for reader, local in self._readers(records):
            for at in range(0, len(local), _BLOCK_RECORDS):
                firsts = local[at : at + _BLOCK_RECORDS]
                ends = reader.ends_of(firsts)
                starts, stops = reader.spans(ENDS, firsts, ends)
                block_numbers = np.cumsum(stops - starts) // _BLOCK_TOKENS
                edges = [0, *(np.flatnonzero(np.diff(block_numbers)) + 1).tolist(), len(firsts)]
                for part in (slice(*pair) for pair in pairwise(edges)):
                    yield Block(self, reader, firsts[part], ends[part], starts[part], stops[part])


class _ShardReader:
    """Reads ranges of one shard's arrays. It keeps none mapped, so memory stays flat."""

    def __init__(self, source: InputShard, first: int) -> None:
        self.source, self.first, self._storage = source, first, source.storage

    def _fault(self, array: str) -> ValueError:
        name = self._storage.name_of(self.source.shard.file(self.source.split, array).name)
        return ValueError(f"{name} is missing or damaged; was its store replaced meanwhile?")

    def ranges(self, array: str, starts: Numbers, stops: Numbers) -> Strings:
        """The ranges are of bytes, and in order."""
        file = self.source.shard.file(self.source.split, array)
        is_in_order = (starts <= stops).all() and (stops[:-1] <= starts[1:]).all()
        if not (is_in_order and starts[0] >= 0 and stops[-1] <= (file.size or 0)):
            raise self._fault(array)
        try:
            data, shifts = self._covering(file.name, starts, stops)
        except FileNotFoundError:
            raise self._fault(array) from None
        if len(data) < (stops - shifts)[-1]:
            raise self._fault(array)
        if len(data) == (stops - starts).sum():
            return Strings(data, np.append(starts - shifts, len(data)))
        edges = np.stack([starts - shifts, stops - shifts], axis=1).ravel()
        return Strings(data, edges).take(np.arange(0, len(edges), 2))

    def _covering(self, file: str, starts: Numbers, stops: Numbers) -> tuple[Any, Numbers]:
        """Returns bytes that cover the ranges, and each one's file offset less its offset there."""
        begins_read = np.append(True, starts[1:] - stops[:-1] > _SMALL_GAP)
        read_starts, read_stops = starts[begins_read], stops[np.roll(begins_read, -1)]
        storage = self._storage
        if isinstance(storage, LocalStorage) and len(read_starts) > _FEW_READS:
            return _native.map_file(storage.path_of(file)), np.zeros_like(starts)
        pieces = storage.map(
            self._read, [file] * len(read_starts), read_starts.tolist(), read_stops.tolist()
        )
        shifts = read_stops - np.cumsum(read_stops - read_starts)
        return b"".join(pieces), shifts[np.cumsum(begins_read) - 1]

    def _read(self, file: str, start: int, stop: int) -> bytes:
        return self._storage.read_often(file, start, stop) if start < stop else b""

    def items(self, array: str, dtype: str, indexes: Numbers) -> NDArray[Any]:
        """Returns the array's items at `indexes`, which must be ascending."""
        if not len(indexes):
            return np.empty(0, dtype)
        size = np.dtype(dtype).itemsize
        return np.frombuffer(self.ranges(array, indexes * size, (indexes + 1) * size).data, dtype)

    def spans(self, array: str, firsts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
        """`array` says where each document ends. Returns the spans of some runs of documents."""
        stops = self.items(array, "int64", ends - 1)
        starts = self.items(array, "int64", firsts[firsts > 0] - 1)
        return np.append(np.zeros(len(firsts) - len(starts), np.int64), starts), stops

    @cached_property
    def _file_names(self) -> tuple[Numbers, NDArray[np.object_]]:
        size = np.array([self.source.shard.sizes[FILE_NAMES]])
        try:
            firsts, names = file_names_in(bytes(self.ranges(FILE_NAMES, 0 * size, size).data))
        except ValueError:
            raise self._fault(FILE_NAMES) from None
        return np.array(firsts), np.array(names, object)

    def origins(self, documents: Numbers) -> tuple[Numbers, NDArray[np.object_]]:
        """Returns their records and their files. An earlier release's documents have record 0."""
        shard = self.source.shard
        if RECORD_NUMBERS not in shard.sizes:
            return np.zeros_like(documents), np.full(len(documents), None)
        records = self.items(RECORD_NUMBERS, "uint32", documents).astype(np.int64)
        firsts, names = self._file_names
        runs = firsts.searchsorted(documents, "right") - 1
        records[runs == 0] += shard.records_before(names[0])
        return records, names[runs]

    @cached_property
    def record_starts(self) -> Numbers | None:
        """The documents that begin a record, or None if all do."""
        shard = self.source.shard
        if ENDS_RECORD not in shard.sizes:
            return None
        ends_record = self.items(ENDS_RECORD, "bool", np.arange(shard.documents))
        return np.flatnonzero(np.append(True, ends_record[:-1]))

    def ends_of(self, records: Numbers) -> Numbers:
        """Returns the document after each record."""
        if (starts := self.record_starts) is None:
            return records + 1
        return np.append(starts, self.source.shard.documents)[starts.searchsorted(records) + 1]


@dataclass
class Block:
    """Some records of one shard. Each array is read when it is asked for."""

    corpus: Corpus
    reader: _ShardReader
    firsts: Numbers  # each record's first document, within the shard
    ends: Numbers  # the document after its last
    starts: Numbers  # its first token
    stops: Numbers

    @property
    def records(self) -> Numbers:
        return self.reader.first + self.firsts

    @cached_property
    def ids(self) -> Strings:
        """A string of bytes for each record."""
        size = self.corpus.dtype.itemsize
        return self.reader.ranges(IDS, self.starts * size, self.stops * size)

    @cached_property
    def mask(self) -> Strings:
        return self.reader.ranges(MASK, self.starts, self.stops)

    @cached_property
    def answer_arrays(self) -> dict[str, NDArray[Any]]:
        types = ANSWER_ARRAYS.get(self.corpus.kind, {})
        return {name: self.reader.items(name, dtype, self.firsts) for name, dtype in types.items()}

    def prompts_and_answers(self) -> list[Strings]:
        """Returns the ids of the records' prompts, and then of each of their answers.

        A conversation's answer is all that it learns, and its prompt is the rest.
        """
        if not self.corpus.has_mask:
            return [self.ids]
        if PROMPT_LENGTH not in self.answer_arrays:
            is_learned = np.frombuffer(self.mask.data, np.uint8) != 0
            return [self._ids_where(~is_learned), self._ids_where(is_learned)]
        starts = [self.ids.offsets[:-1]]
        for name in (PROMPT_LENGTH, CHOSEN_LENGTH):
            if name in self.answer_arrays:
                lengths = self.answer_arrays[name].astype(np.int64)
                starts.append(starts[-1] + lengths * self.corpus.dtype.itemsize)
        parts = Strings(self.ids.data, np.append(np.column_stack(starts), self.ids.offsets[-1]))
        count = len(starts)
        return [parts.take(np.arange(len(self.firsts)) * count + part) for part in range(count)]

    def openings(self) -> tuple[Strings, NDArray[np.bool_]]:
        """Returns the ids that keep records on one side of a split, and which records have any.

        They are a pair's prompt, or a conversation up to the end of its first answer.
        """
        mask = np.frombuffer(self.mask.data, np.uint8)
        starts, stops = self.mask.offsets[:-1], self.mask.offsets[1:]
        if PROMPT_LENGTH in self.answer_arrays:
            ends = starts + self.answer_arrays[PROMPT_LENGTH].astype(np.int64)
            # A pair with no prompt still has the few ids, or the header, that its sides share.
            has_opening = (ends - starts >= _MIN_PROMPT_TOKENS) & (mask[ends] != 0)
        else:
            ends_of_answers = np.append(np.flatnonzero(mask[:-1] > mask[1:]), len(mask)) + 1
            ends = np.minimum(ends_of_answers[ends_of_answers.searchsorted(starts + 1)], stops)
            has_opening = np.ones(len(starts), bool)
        edges = np.append(np.column_stack([starts, ends]), stops[-1]) * self.corpus.dtype.itemsize
        return Strings(self.ids.data, edges).take(2 * np.arange(len(starts))), has_opening

    def _ids_where(self, is_taken: NDArray[np.bool_]) -> Strings:
        ids = np.frombuffer(self.ids.data, self.corpus.dtype)[is_taken]
        counts = np.append(0, np.cumsum(is_taken, dtype=np.int64))[self.mask.offsets]
        return Strings(ids.view(np.uint8), counts * ids.itemsize)

    def whole(self) -> Encoded:
        """Returns its documents with all that is stored of them."""
        documents = runs_from(self.firsts, self.ends - self.firsts)
        starts, stops = self.starts, self.stops
        if len(documents) > len(self.firsts):
            starts, stops = self.reader.spans(ENDS, documents, documents + 1)
        records, files = self.reader.origins(documents)
        ends_record = np.zeros(len(documents), bool)
        ends_record[np.cumsum(self.ends - self.firsts) - 1] = True
        return Encoded(
            ids=np.frombuffer(self.ids.data, self.corpus.dtype),
            lengths=stops - starts,
            loss_mask=np.frombuffer(self.mask.data, np.uint8) if self.corpus.has_mask else None,
            metadata=Metadata(records, self.columns(documents), files),
            ends_record=ends_record,
            by_document=dict(self.answer_arrays),
        )

    def columns(self, documents: Numbers) -> list[Strings]:
        return [self._column(name, documents) for name in self.corpus.columns]

    def _column(self, name: str, documents: Numbers) -> Strings:
        own = self.reader.source.columns
        if name not in own:
            return Strings.of([line_of(None)] * len(documents))
        values, ends = column_arrays(own.index(name))
        return self.reader.ranges(values, *self.reader.spans(ends, documents, documents + 1))


def runs_from(firsts: Numbers, sizes: Numbers) -> Numbers:
    """Returns `sizes[0]` numbers from `firsts[0]` on, then the same for the second, and so on."""
    shifts: Numbers = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes)
    return shifts + np.arange(len(shifts))
