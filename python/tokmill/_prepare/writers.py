"""Writing one part: which documents are held out, a shard for each split, and a receipt."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tokmill._base.record_kinds import PROMPT_KINDS
from tokmill._corpus.batch import Metadata
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.job import PrepareSettings
from tokmill._prepare.work import PLAN, Receipt, WorkFolder, receipt_name
from tokmill._store.manifest import (
    ENDS,
    FILE_NAMES,
    IDS,
    MASK,
    RECORD_NUMBERS,
    TRAIN,
    VALIDATION,
    Array,
    Shard,
    arrays_of,
    column_arrays,
    unique_name,
)
from tokmill._store.storage import LocalStorage

# Writes one part: a shard for each split, and then a receipt that vouches for them.


class PartWriter(ExitStack):
    """It stops at the job's `max_tokens`. Two may write one part, and do no harm."""

    def __init__(self, job: PrepareSettings, work: WorkFolder, part: int) -> None:
        super().__init__()
        self._job, self._work, self._part = job, work, part
        self._receipt_name = receipt_name(part, job.max_tokens)
        self._splitter = Splitter(job, part)
        self._writers: dict[str, ShardWriter] = {}
        self._room_left = 0

    def begin(self) -> Receipt | None:
        """Returns the part's receipt if it is finished."""
        if (receipt := self._work.receipt(self._receipt_name)) is not None:
            return receipt
        self._work.storage.read(self._work.file(PLAN), 0, 1)  # which another's commit sweeps away
        job = self._job
        arrays = arrays_of(job.tokenizer.id_dtype().name, job.kind, len(job.steps.keep))
        self._writers = {split: ShardWriter(arrays, self._work, self) for split in job.splits}
        return None

    @property
    def records(self) -> int:
        return sum(writer.records for writer in self._writers.values())

    def append(self, encoded: Encoded) -> bool:
        """Returns whether more is wanted."""
        if (judged := self._splitter.sides_of(encoded)) is None:
            return True
        (encoded, held_out), train, limit = judged, self._writers[TRAIN], self._job.max_tokens
        if limit is not None:
            ends = train.tokens + np.where(held_out, 0, encoded.lengths).cumsum()
            if (last := int(ends.searchsorted(limit))) < len(ends):
                encoded = self._up_to(encoded, last, tokens_too_many=int(ends[last]) - limit)
                held_out = held_out[: len(encoded.lengths)]
        if held_out.any():
            self._writers[VALIDATION].append(encoded.take(np.flatnonzero(held_out)))
            encoded = encoded.take(np.flatnonzero(~held_out))
        train.append(encoded)
        return limit is None or train.tokens + self._room_left < limit

    def _up_to(self, encoded: Encoded, last: int, tokens_too_many: int) -> Encoded:
        """Document `last` reaches the limit. A prompt and its answers are never cut."""
        if tokens_too_many == 0 or self._job.kind not in PROMPT_KINDS:
            return encoded.cut(last + 1, tokens_too_many)
        self._room_left = int(encoded.lengths[last]) - tokens_too_many
        return encoded.take(np.arange(last))

    def finish(self, stats: ReadStats) -> Receipt:
        shards = {
            split: writer.finish(self._part, split) for split, writer in self._writers.items()
        }
        receipt = Receipt(
            shards={split: shard for split, shard in shards.items() if shard is not None},
            records={split: writer.records for split, writer in self._writers.items()},
            stats=stats,
            room_left=self._room_left,
        )
        self._work.write_receipt(self._receipt_name, receipt)
        return receipt


# Writes one shard's arrays to local drafts, which get their names once they are whole.

_FLUSH_EVERY = 1 << 21  # tokens
_NO_FILE_YET = object()


class _Draft:
    """One array's file, with its size and its checksum so far."""

    def __init__(self, work: WorkFolder, cleanup: ExitStack) -> None:
        self.path = work.storage.new_draft(work.folder)
        cleanup.callback(self.path.unlink, missing_ok=True)
        self.file: IO[bytes] = self.path.open("wb")
        cleanup.callback(self._abandon)
        self.size, self.digest = 0, hashlib.sha256()

    def write(self, data: Any) -> None:
        self.size += self.file.write(data)
        self.digest.update(data)

    def _abandon(self) -> None:
        with suppress(OSError):  # a full disk has been reported once
            self.file.close()


class ShardWriter:
    """Takes the documents of one split of one part."""

    def __init__(self, arrays: list[Array], work: WorkFolder, cleanup: ExitStack) -> None:
        self._work = work
        self.tokens = self.documents = self.records = 0
        self._drafts = {array.name: _Draft(work, cleanup) for array in arrays}
        self._last_file: object = _NO_FILE_YET
        self._flushed = 0
        self._flusher = cleanup.enter_context(ThreadPoolExecutor(1))
        self._flushing: Future[None] | None = None

    def append(self, encoded: Encoded) -> None:
        self._drafts[IDS].write(encoded.ids.data)
        if encoded.loss_mask is not None:
            self._drafts[MASK].write(encoded.loss_mask.data)
        if encoded.ends_document and len(encoded.lengths):
            self._drafts[ENDS].write((self.tokens + encoded.lengths.cumsum()).data)
            for name, array in encoded.by_document.items():
                self._drafts[name].write(array.data)
            self._write_origins(encoded.metadata)
            self._write_columns(encoded.metadata)
            self.documents += len(encoded.lengths)
            self.records += encoded.count_of_records
        self.tokens += len(encoded.ids)
        if isinstance(self._work.storage, LocalStorage):
            self._flush_now_and_then()

    def _write_origins(self, metadata: Metadata) -> None:
        if metadata.records.max() >= 1 << 32:
            raise ValueError("an input may have at most 4 billion records; divide it into several")
        self._drafts[RECORD_NUMBERS].write(metadata.records.astype(np.uint32).data)
        files: NDArray[Any] = np.array([None]) if metadata.files is None else metadata.files
        changes = np.flatnonzero(files[1:] != files[:-1]) + 1
        firsts = changes if files[0] == self._last_file else np.append(0, changes)
        self._last_file, names = files[-1], files[firsts].tolist()
        quoted = {name: json.dumps(name) for name in set(names)}  # a shuffled shard has many runs
        runs = zip((self.documents + firsts).tolist(), names, strict=True)
        self._drafts[FILE_NAMES].write(
            "".join([f"[{n}, {quoted[name]}]\n" for n, name in runs]).encode()
        )

    def _write_columns(self, metadata: Metadata) -> None:
        for number, column in enumerate(metadata.columns):
            values, ends = (self._drafts[name] for name in column_arrays(number))
            ends.write((column.offsets[1:] + values.size).data)
            values.write(column.data)

    def _flush_now_and_then(self) -> None:
        """The disk works while we encode, so that little is left for it at the end."""
        is_due = self.tokens - self._flushed >= _FLUSH_EVERY
        if is_due and (self._flushing is None or self._flushing.done()):
            self._wait_for_disk()
            self._flushed = self.tokens
            self._flushing = self._flusher.submit(os.fsync, self._drafts[IDS].file.fileno())

    def _wait_for_disk(self) -> None:
        if self._flushing is not None:
            self._flushing.result()

    def finish(self, part: int, split: str) -> Shard | None:
        """Puts the files in their places. Returns None if there is no document."""
        self._wait_for_disk()
        if not self.documents:
            return None
        sizes = {name: draft.size for name, draft in self._drafts.items()}
        checksums = {name: draft.digest.hexdigest() for name, draft in self._drafts.items()}
        name = unique_name(f"shard-{part:05}", self._work.generation, " ".join(checksums.values()))
        shard = Shard(name, self.tokens, self.documents, sizes, checksums)
        for array, draft in self._drafts.items():
            draft.file.close()
            self._work.storage.put(draft.path, shard.file(split, array).name)
        return shard


# Which documents are held out for validation.

CHECKED_TOKENS = 1 << 16  # of a document: its side must be known before all of it is read


def scrambled(seed: int, stream: int, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Returns a random number for each key. Different keys never get the same."""
    mixed = np.zeros(len(keys), dtype=np.uint64)
    values: list[Any] = [np.uint64(seed), np.uint64(stream), keys]
    for value in values:
        mixed = (mixed ^ value) + np.uint64(0x9E3779B97F4A7C15)  # and then SplitMix64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def _chosen(job: PrepareSettings, part: int, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return scrambled(job.seed, part, keys) < np.uint64(int(job.validation * 2**64))


def checksums_of(encoded: Encoded) -> NDArray[np.uint64]:
    if encoded.checksums is not None:
        return encoded.checksums
    ids, spans = encoded.ids.data, pairwise(accumulate(encoded.lengths.tolist(), initial=0))
    found = [zlib.crc32(ids[start : min(end, start + CHECKED_TOKENS)]) for start, end in spans]
    return np.array(found, np.uint64)


class Splitter:
    """Takes one part's documents in order. A huge one comes in several batches."""

    def __init__(self, job: PrepareSettings, part: int) -> None:
        self._job, self._part, self._records = job, part, 0
        self._short_start: Encoded | None = None  # of a document, too little to judge it by
        self._side_so_far: NDArray[np.bool_] | None = None  # of a document that goes on

    def sides_of(self, encoded: Encoded) -> tuple[Encoded, NDArray[np.bool_]] | None:
        """Returns the documents that can be judged now, and whether each is held out."""
        if not self._job.validation:
            return encoded, np.zeros(len(encoded.lengths), bool)
        if self._short_start is not None:
            ids = np.concatenate([self._short_start.ids, encoded.ids])
            encoded = replace(encoded, ids=ids, lengths=np.array([len(ids)]), checksums=None)
            self._short_start = None
        is_short_start = not encoded.ends_document and len(encoded.ids) < CHECKED_TOKENS
        if self._job.is_split_by_content and self._side_so_far is None and is_short_start:
            self._short_start = encoded
            return None
        held_out = self._held_out(encoded) if self._side_so_far is None else self._side_so_far
        self._side_so_far = None if encoded.ends_document else held_out
        self._records += encoded.count_of_records
        return encoded, held_out

    def _held_out(self, encoded: Encoded) -> NDArray[np.bool_]:
        """A record's documents go together, since each holds the start of the next."""
        lasts = np.flatnonzero(encoded.ends_of_records())
        if self._job.is_split_by_content:
            held_out = _chosen(self._job, 0, checksums_of(encoded)[lasts])
        else:
            positions = np.arange(self._records, self._records + len(lasts), dtype=np.uint64)
            held_out = _chosen(self._job, self._part, positions)
        return held_out.repeat(np.diff(lasts, prepend=-1))
