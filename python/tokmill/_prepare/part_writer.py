"""Writes one part: a shard for each split, and then a receipt that vouches for them."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from tokmill._base.record_kinds import PROMPT_KINDS
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.job import Job
from tokmill._prepare.shard_writer import ShardWriter
from tokmill._prepare.splitting import Splitter
from tokmill._prepare.work import PLAN, Receipt, Work, receipt_name
from tokmill._store.manifest import TRAIN, VALIDATION, arrays_of


class PartWriter(ExitStack):
    """It stops at the job's `max_tokens`. Two may write one part, and do no harm."""

    def __init__(self, job: Job, work: Work, part: int) -> None:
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
