"""Writes one shard's files, and their checksums."""

from __future__ import annotations

import hashlib
import os
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._prepare.encoding import Encoded
from tokmill._store.manifest import Shard

_FLUSH_EVERY = 1 << 21  # tokens


class ShardWriter:
    def __init__(self, folder: Path, part: int, has_loss_mask: bool, cleanup: ExitStack) -> None:
        """The files get their names only once they are whole."""
        self.shard, self._folder = Shard(f"shard-{part:05}", 0, 0, {}), folder
        kinds = ("bin", "idx", "mask") if has_loss_mask else ("bin", "idx")
        drafts = folder / f"drafts-{part}"
        drafts.mkdir(exist_ok=True)
        for left_over in drafts.iterdir():
            left_over.unlink()
        self._drafts = {k: drafts / f"{uuid.uuid4().hex}-{self.shard.name}.{k}" for k in kinds}
        self._files = {k: cleanup.enter_context(self._drafts[k].open("wb")) for k in kinds}
        self._digests = {kind: hashlib.sha256() for kind in kinds}
        self._last_end = self._flushed = 0
        self._flusher = cleanup.enter_context(ThreadPoolExecutor(1))
        self._flushing: Future[None] | None = None

    def _write(self, kind: str, array: NDArray[Any]) -> None:
        self._files[kind].write(array.data)
        self._digests[kind].update(array.data)

    def _end_documents(self, ends: NDArray[np.int64]) -> None:
        self._write("idx", ends)
        self.shard.documents += len(ends)
        self._last_end = int(ends[-1]) if len(ends) else self._last_end

    def append(self, encoded: Encoded) -> None:
        self._write("bin", encoded.ids)
        if encoded.loss_mask is not None:
            self._write("mask", encoded.loss_mask)
        if encoded.ends_document:
            self._end_documents(self.shard.tokens + encoded.lengths.cumsum())
        self.shard.tokens += len(encoded.ids)
        # The disk works while we encode, so that little is left for it at the end.
        is_due = self.shard.tokens - self._flushed >= _FLUSH_EVERY
        if is_due and (self._flushing is None or self._flushing.done()):
            self._wait_for_disk()
            self._flushed = self.shard.tokens
            self._flushing = self._flusher.submit(os.fsync, self._files["bin"].fileno())

    def _wait_for_disk(self) -> None:
        if self._flushing is not None:
            self._flushing.result()

    def finish(self) -> Shard:
        if self._last_end < self.shard.tokens:  # max_tokens stopped it within a huge document
            self._end_documents(np.array([self.shard.tokens], dtype=np.int64))
        self._wait_for_disk()
        for kind, file in self._files.items():
            file.flush()
            os.fsync(file.fileno())
            file.close()
            self.shard.sha256[kind] = self._digests[kind].hexdigest()
        for kind, draft in self._drafts.items():
            draft.replace(self._folder / f"{self.shard.name}.{kind}")
        return self.shard
