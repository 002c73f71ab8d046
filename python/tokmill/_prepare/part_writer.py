"""Writes one part: a shard for each split, and then a receipt that vouches for them."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._base.files import locked, write_atomically
from tokmill._corpus.batch import ReadStats
from tokmill._corpus.reading import read_batches
from tokmill._corpus.sources import Source
from tokmill._prepare.encoding import Encoded, encode_documents
from tokmill._prepare.job import Job
from tokmill._store.manifest import Shard


@dataclass
class Receipt:
    shards: dict[str, Shard]  # by split
    stats: ReadStats

    def to_json(self) -> bytes:
        shards = {split: asdict(shard) for split, shard in self.shards.items()}
        return json.dumps({"shards": shards, "tally": asdict(self.stats)}).encode()


def read_receipt(work: Path, part: int) -> Receipt | None:
    try:
        content = json.loads((work / f"{part}.json").read_bytes())
    except FileNotFoundError:
        return None
    shards = {split: Shard(**shard) for split, shard in content["shards"].items()}
    return Receipt(shards, ReadStats(**content["tally"]))


class _ShardWriter:
    def __init__(self, stem: Path, has_loss_mask: bool, files: ExitStack) -> None:
        kinds = ("bin", "idx", "mask") if has_loss_mask else ("bin", "idx")
        self._files = {kind: files.enter_context(open(f"{stem}.{kind}", "wb")) for kind in kinds}  # noqa: SIM115
        self._digests = {kind: hashlib.sha256() for kind in kinds}
        self._shard = Shard(stem.name, 0, 0, {})
        self._last_end = 0
        self._flusher = files.enter_context(ThreadPoolExecutor(1))
        self._flushing: Future[None] | None = None

    def _write(self, kind: str, array: NDArray[Any]) -> None:
        self._files[kind].write(array.data)
        self._digests[kind].update(array.data)

    def _end_documents(self, ends: NDArray[np.int64]) -> None:
        self._write("idx", ends)
        self._shard.documents += len(ends)
        self._last_end = int(ends.max(initial=self._last_end))

    def append(self, encoded: Encoded) -> None:
        self._write("bin", encoded.ids)
        if encoded.loss_mask is not None:
            self._write("mask", encoded.loss_mask)
        if encoded.ends_document:
            self._end_documents(self._shard.tokens + np.cumsum(encoded.lengths))
        self._shard.tokens += len(encoded.ids)
        # The disk works while we encode, so that little is left for it at the end.
        if self._flushing is None or self._flushing.done():
            self._wait_for_disk()
            self._flushing = self._flusher.submit(os.fsync, self._files["bin"].fileno())

    def _wait_for_disk(self) -> None:
        if self._flushing is not None:
            self._flushing.result()

    def finish(self) -> Shard:
        if self._last_end < self._shard.tokens:  # max_tokens stopped it within a huge document
            self._end_documents(np.array([self._shard.tokens], dtype=np.int64))
        self._wait_for_disk()
        for kind, file in self._files.items():
            file.flush()
            os.fsync(file.fileno())
            self._shard.sha256[kind] = self._digests[kind].hexdigest()
        return self._shard


def _write_shards(job: Job, work: Path, part: int, batches: Iterable[Encoded]) -> dict[str, Shard]:
    with ExitStack() as files, ThreadPoolExecutor(1) as disk:
        writers = {
            split: _ShardWriter(work / split / f"shard-{part:05}", job.is_chat, files)
            for split in job.splits
        }

        def write(encoded: Encoded, held_out: NDArray[np.bool_]) -> None:
            for writer, chosen in zip(writers.values(), (~held_out, held_out), strict=False):
                writer.append(encoded.select(chosen))

        writing: Future[None] | None = None
        documents = tokens = 0
        for encoded in batches:
            held_out = job.held_out(part, documents, len(encoded.lengths))
            documents += len(encoded.lengths) if encoded.ends_document else 0
            tokens += int(encoded.lengths[~held_out].sum())
            if writing is not None:
                writing.result()
            writing = disk.submit(write, encoded, held_out)
            if job.max_tokens is not None and tokens >= job.max_tokens:
                break
        if writing is not None:
            writing.result()
        return {split: writer.finish() for split, writer in writers.items()}


def _is_intact(job: Job, work: Path, receipt: Receipt) -> bool:
    id_size = job.tokenizer.id_dtype().itemsize
    return all(
        (work / split / name).is_file() and (work / split / name).stat().st_size == size
        for split, shard in receipt.shards.items()
        for name, size in shard.file_sizes(id_size).items()
    )


def write_part(
    job: Job, work: Path, part: int, encode: Callable[[], Iterable[Encoded]], stats: ReadStats
) -> None:
    """Does nothing if the part is finished, and waits if another process is at it."""
    with locked(work / f"{part}.lock"):
        receipt = read_receipt(work, part)
        if receipt is not None and (is_staged(work) or _is_intact(job, work, receipt)):
            return
        (work / f"{part}.json").unlink(missing_ok=True)
        shards = _write_shards(job, work, part, encode())
        write_atomically(work / f"{part}.json", Receipt(shards, stats).to_json())


def write_sources(
    job: Job, work: Path, part: int, sources: list[Source], stats: ReadStats | None = None
) -> None:
    counted, find_cut = stats or ReadStats(), job.tokenizer.cut_finder(job.allowed_special)

    def encode() -> Iterable[Encoded]:
        # Reading ahead of a stop would make the count of skipped records depend on timing.
        ahead = job.max_tokens is None or not job.read.skip_bad
        batches = read_batches(sources, job.read, counted, find_cut, ahead)
        return (encode_documents(job, batch, counted) for batch in batches)

    write_part(job, work, part, encode, counted)


def is_staged(work: Path) -> bool:
    """Returns whether the commit has begun, after which the parts' files may have moved."""
    return (work / "train" / "manifest.json").exists()
