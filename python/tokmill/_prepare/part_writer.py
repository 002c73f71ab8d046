"""Writes one part: a shard for each split, and then a receipt that vouches for them."""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from tokmill._base.files import write_atomically
from tokmill._base.locks import locked
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoding import Encoded
from tokmill._prepare.job import Job
from tokmill._prepare.shard_writer import ShardWriter
from tokmill._prepare.splitting import Splitter
from tokmill._store.manifest import MANIFEST, Shard, read_shard


@dataclass
class Receipt:
    shards: dict[str, Shard]  # by split
    stats: ReadStats

    def to_json(self) -> bytes:
        shards = {split: shard.content() for split, shard in self.shards.items()}
        return json.dumps({"shards": shards, "stats": asdict(self.stats)}).encode()


def read_receipt(work: Path, part: int) -> Receipt | None:
    try:
        content = json.loads((work / f"{part}.json").read_bytes())
    except FileNotFoundError:
        return None
    shards = {split: read_shard(shard) for split, shard in content["shards"].items()}
    return Receipt(shards, ReadStats(**content["stats"]))


def lock_of(work: Path, part: int) -> Path:
    return work / f"{part}.lock"


def is_staged(work: Path) -> bool:
    """Returns whether the manifests are written, after which the parts' files may have moved."""
    return (work / "train" / MANIFEST).exists()


class PartWriter(ExitStack):
    def __init__(self, job: Job, work: Path, part: int) -> None:
        super().__init__()
        self._job, self._work, self._part = job, work, part
        self._splitter = Splitter(job, part)
        self._writers: list[ShardWriter] = []

    def begin(self) -> Receipt | None:
        """Waits if another process is at the part. Returns its receipt if it is finished."""
        job, work, part = self._job, self._work, self._part
        (work / "train").stat()  # or the lock would bring back a folder that has been committed
        self.enter_context(locked(lock_of(work, part)))
        receipt = read_receipt(work, part)
        if receipt is not None and (self._is_intact(receipt) or is_staged(work)):
            return receipt
        self._writers = [ShardWriter(work / split, part, job.is_chat, self) for split in job.splits]
        (work / f"{part}.json").unlink(missing_ok=True)
        return None

    def _is_intact(self, receipt: Receipt) -> bool:
        id_size = self._job.tokenizer.id_dtype().itemsize
        files = (
            (self._work / split / name, size)
            for split, shard in receipt.shards.items()
            for name, size in shard.file_sizes(id_size).items()
        )
        return all(path.is_file() and path.stat().st_size == size for path, size in files)

    def append(self, encoded: Encoded) -> bool:
        """Returns whether more is wanted."""
        for writer, share in zip(self._writers, self._splitter.split(encoded), strict=False):
            writer.append(share)
        return self._job.max_tokens is None or self._writers[0].shard.tokens < self._job.max_tokens

    def finish(self, stats: ReadStats) -> Receipt:
        shards = [writer.finish() for writer in self._writers]
        receipt = Receipt(dict(zip(self._job.splits, shards, strict=True)), stats)
        write_atomically(self._work / f"{self._part}.json", receipt.to_json())
        return receipt
