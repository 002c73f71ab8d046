"""Writes one part: splits off the validation documents, and writes the shards and a receipt."""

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

from tokmill import _native
from tokmill._base.record_kinds import PROMPT_KINDS
from tokmill._corpus.batch import Metadata
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.settings import PrepareSettings
from tokmill._prepare.work_folder import PLAN, Receipt, WorkFolder, receipt_name
from tokmill._store.manifest import (
    ENDS,
    ENDS_RECORD,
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

# A document's checksum covers only so many tokens, since its split is chosen before it is all read.
CHECKED_TOKENS = 1 << 16

_FLUSH_EVERY = 1 << 21  # tokens
_NO_FILE_YET = object()


class PartWriter(ExitStack):
    """Writes one part: a shard for each split, and then a receipt that lists them.

    It stops at `max_tokens`. Two writers may safely write the same part at once.
    """

    def __init__(self, settings: PrepareSettings, work_folder: WorkFolder, part: int) -> None:
        super().__init__()
        self._settings = settings
        self._work_folder = work_folder
        self._part = part
        self._receipt_name = receipt_name(part, settings.max_tokens)
        self._splitter = _ValidationSplitter(settings, part)
        self._writers: dict[str, ShardWriter] = {}
        self._room_left = 0

    def begin(self) -> Receipt | None:
        """Opens the shards, or returns the part's receipt if the part is already finished."""
        if (receipt := self._work_folder.receipt(self._receipt_name)) is not None:
            return receipt
        self._check_not_committed()
        settings = self._settings
        arrays = arrays_of(
            settings.tokenizer.id_dtype().name, settings.kind, len(settings.steps.keep)
        )
        self._writers = {
            split: ShardWriter(arrays, self._work_folder, self) for split in settings.splits
        }
        return None

    def _check_not_committed(self) -> None:
        """Raises FileNotFoundError if another writer has committed, which deletes the plan."""
        self._work_folder.storage.read(self._work_folder.file(PLAN), 0, 1)

    @property
    def records(self) -> int:
        return sum(writer.records for writer in self._writers.values())

    def append(self, encoded: Encoded) -> bool:
        """Writes a batch. Returns False once `max_tokens` is reached."""
        if (assigned := self._splitter.assign(encoded)) is None:
            return True
        encoded, held_out = assigned
        train = self._writers[TRAIN]
        limit = self._settings.max_tokens
        if limit is not None:
            ends = train.tokens + np.where(held_out, 0, encoded.lengths).cumsum()
            if (last := int(ends.searchsorted(limit))) < len(ends):
                encoded = self._cut_at_limit(encoded, last, excess_tokens=int(ends[last]) - limit)
                held_out = held_out[: len(encoded.lengths)]
        if held_out.any():
            self._writers[VALIDATION].append(encoded.take(np.flatnonzero(held_out)))
            encoded = encoded.take(np.flatnonzero(~held_out))
        train.append(encoded)
        return limit is None or train.tokens + self._room_left < limit

    def _cut_at_limit(self, encoded: Encoded, last: int, excess_tokens: int) -> Encoded:
        """Cuts a batch at the limit, which falls in document `last`.

        A prompt and its answers are never cut, so such a document is dropped whole.
        """
        if excess_tokens == 0 or self._settings.kind not in PROMPT_KINDS:
            return encoded.cut(last + 1, excess_tokens)
        self._room_left = int(encoded.lengths[last]) - excess_tokens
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
        self._work_folder.write_receipt(self._receipt_name, receipt)
        return receipt


class _Draft:
    """The temporary file of one array, with its size and its checksum so far."""

    def __init__(self, work_folder: WorkFolder, cleanup: ExitStack) -> None:
        self.path = work_folder.storage.new_draft(work_folder.folder)
        cleanup.callback(self.path.unlink, missing_ok=True)
        self.file: IO[bytes] = self.path.open("wb")
        cleanup.callback(self._abandon)
        self.size = 0
        self.digest = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.size += self.file.write(data)
        self.digest.update(data)

    def _abandon(self) -> None:
        with suppress(OSError):  # a full disk has been reported once
            self.file.close()


class ShardWriter:
    """Writes one split of one part to local drafts, which get their final names in `finish`."""

    def __init__(self, arrays: list[Array], work_folder: WorkFolder, cleanup: ExitStack) -> None:
        self._work_folder = work_folder
        self.tokens = self.documents = self.records = 0
        self._drafts = {array.name: _Draft(work_folder, cleanup) for array in arrays}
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
            if ENDS_RECORD in self._drafts:
                self._drafts[ENDS_RECORD].write(encoded.ends_of_records().data)
            self._write_origins(encoded.metadata)
            self._write_columns(encoded.metadata)
            self.documents += len(encoded.lengths)
            self.records += encoded.record_count
        self.tokens += len(encoded.ids)
        if isinstance(self._work_folder.storage, LocalStorage):
            self._flush_if_due()

    def _write_origins(self, metadata: Metadata) -> None:
        if metadata.records.max() >= 1 << 32:
            raise ValueError("an input may have at most 4 billion records; divide it into several")
        self._drafts[RECORD_NUMBERS].write(metadata.records.astype(np.uint32).data)
        files: NDArray[Any] = np.array([None]) if metadata.files is None else metadata.files
        changes = np.flatnonzero(files[1:] != files[:-1]) + 1
        firsts = changes if files[0] == self._last_file else np.append(0, changes)
        self._last_file = files[-1]
        names = files[firsts].tolist()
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

    def _flush_if_due(self) -> None:
        """Starts an fsync in the background now and then, so that little is left for the end."""
        is_due = self.tokens - self._flushed >= _FLUSH_EVERY
        if is_due and (self._flushing is None or self._flushing.done()):
            self._wait_for_disk()
            self._flushed = self.tokens
            self._flushing = self._flusher.submit(os.fsync, self._drafts[IDS].file.fileno())

    def _wait_for_disk(self) -> None:
        if self._flushing is not None:
            self._flushing.result()

    def finish(self, part: int, split: str) -> Shard | None:
        """Moves the drafts into the store. Returns None if the shard has no documents."""
        self._wait_for_disk()
        if not self.documents:
            return None
        sizes = {name: draft.size for name, draft in self._drafts.items()}
        checksums = {name: draft.digest.hexdigest() for name, draft in self._drafts.items()}
        name = unique_name(
            f"shard-{part:05}", self._work_folder.generation, " ".join(checksums.values())
        )
        shard = Shard(name, self.tokens, self.documents, sizes, checksums)
        for array, draft in self._drafts.items():
            draft.file.close()
            self._work_folder.storage.put(draft.path, shard.file(split, array).name)
        return shard


# Choosing the documents to hold out for validation.


def seeded_hashes(seed: int, stream: int, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Returns a pseudo-random number for each key. Different keys get different numbers."""
    mixed = np.zeros(len(keys), dtype=np.uint64)
    values: list[Any] = [np.uint64(seed), np.uint64(stream), keys]
    for value in values:
        mixed = _native.split_mix(mixed ^ value)
    return mixed


def _is_held_out(
    settings: PrepareSettings, part: int, keys: NDArray[np.uint64]
) -> NDArray[np.bool_]:
    return seeded_hashes(settings.seed, part, keys) < np.uint64(int(settings.validation * 2**64))


def checksums_of(encoded: Encoded) -> NDArray[np.uint64]:
    """Returns the checksum of each document, by which `validation_by="content"` splits.

    A conversation's checksum covers it up to the end of its first answer, so that it is held out
    together with its continuations.
    """
    if encoded.checksums is not None:
        return encoded.checksums
    ids, mask = encoded.ids.data, encoded.loss_mask
    spans = list(pairwise(accumulate(encoded.lengths.tolist(), initial=0)))
    if mask is not None:
        spans = [(start, start + _end_of_first_answer(mask[start:end])) for start, end in spans]
    found = [zlib.crc32(ids[start : min(end, start + CHECKED_TOKENS)]) for start, end in spans]
    return np.array(found, np.uint64)


def _end_of_first_answer(mask: NDArray[np.uint8]) -> int:
    before_end = mask.tobytes().find(b"\1\0")
    return len(mask) if before_end < 0 else before_end + 1


class _ValidationSplitter:
    """Assigns one part's documents, in order, to training or validation.

    A huge document comes in several batches, which all go to the same split.
    """

    def __init__(self, settings: PrepareSettings, part: int) -> None:
        self._settings = settings
        self._part = part
        self._records = 0
        self._short_start: Encoded | None = None  # a document's start, too short to checksum
        self._current_split: NDArray[np.bool_] | None = None  # of an unfinished document

    def assign(self, encoded: Encoded) -> tuple[Encoded, NDArray[np.bool_]] | None:
        """Returns the documents and whether each is held out, or None if more tokens are needed."""
        if not self._settings.validation:
            return encoded, np.zeros(len(encoded.lengths), bool)
        if self._short_start is not None:
            ids = np.concatenate([self._short_start.ids, encoded.ids])
            encoded = replace(encoded, ids=ids, lengths=np.array([len(ids)]), checksums=None)
            self._short_start = None
        is_short_start = not encoded.ends_document and len(encoded.ids) < CHECKED_TOKENS
        if self._settings.is_split_by_content and self._current_split is None and is_short_start:
            self._short_start = encoded
            return None
        held_out = self._held_out(encoded) if self._current_split is None else self._current_split
        self._current_split = None if encoded.ends_document else held_out
        self._records += encoded.record_count
        return encoded, held_out

    def _held_out(self, encoded: Encoded) -> NDArray[np.bool_]:
        """Returns whether each document is held out.

        A record's documents share a split, since each holds the start of the next.
        """
        lasts = np.flatnonzero(encoded.ends_of_records())
        if self._settings.is_split_by_content:
            firsts = np.append(0, lasts + 1)[:-1]
            held_out = _is_held_out(self._settings, 0, checksums_of(encoded)[firsts])
        else:
            positions = np.arange(self._records, self._records + len(lasts), dtype=np.uint64)
            held_out = _is_held_out(self._settings, self._part, positions)
        return held_out.repeat(np.diff(lasts, prepend=-1))
