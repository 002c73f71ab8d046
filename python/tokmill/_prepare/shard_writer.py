"""Writes one shard's arrays to local drafts, which get their names once they are whole."""

from __future__ import annotations

import hashlib
import json
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tokmill._corpus.batch import Metadata
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.work import Work
from tokmill._store.manifest import (
    ENDS,
    FILE_NAMES,
    IDS,
    MASK,
    RECORD_NUMBERS,
    Array,
    Shard,
    column_arrays,
    unique_name,
)
from tokmill._store.storage import LocalStorage

_FLUSH_EVERY = 1 << 21  # tokens
_NO_FILE_YET = object()


class _Draft:
    """One array's file, with its size and its checksum so far."""

    def __init__(self, work: Work, cleanup: ExitStack) -> None:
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

    def __init__(self, arrays: list[Array], work: Work, cleanup: ExitStack) -> None:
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
