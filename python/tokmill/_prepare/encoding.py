"""A batch of documents to the arrays that a shard holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._chat.plain import LEARNED_ROLE, MARKERS
from tokmill._corpus.batch import ReadStats, TextBatch
from tokmill._prepare.job import Job
from tokmill.core import Encoding


@dataclass
class Encoded:
    ids: NDArray[Any]
    lengths: NDArray[np.int64]  # of each document
    loss_mask: NDArray[np.uint8] | None
    ends_document: bool = True  # False if the only document goes on in the next batch

    def select(self, documents: NDArray[np.bool_]) -> Encoded:
        if documents.all():
            return self
        tokens = np.repeat(documents, self.lengths)
        mask = None if self.loss_mask is None else self.loss_mask[tokens]
        return Encoded(self.ids[tokens], self.lengths[documents], mask, self.ends_document)


def encode_documents(job: Job, batch: TextBatch, stats: ReadStats) -> Encoded:
    try:
        return _encode(job, batch)
    except ValueError:
        return _encode(job, _without_unencodable(job, batch, stats))


def _encode(job: Job, batch: TextBatch) -> Encoded:
    ends = batch.ends_within(job.tokenizer.ends(job.eot, job.add_special_tokens))
    added = job.tokenizer.added(job.allowed_special)
    ids, offsets = job.tokenizer.encode_flat(
        batch.native(), added, ends, num_threads=job.num_threads
    )
    if batch.conversations is None:
        return Encoded(ids, np.diff(offsets), None, batch.ends_document)
    return _join_turns(job.encoding, batch.conversations, ids, offsets)


def _join_turns(
    encoding: Encoding, conversations: list[list[str]], ids: NDArray[Any], offsets: NDArray[Any]
) -> Encoded:
    """Does as `encode_chat` does, given the ids of every turn's content."""
    encode = encoding.encode_ordinary
    markers = {role: np.array(encode(text), ids.dtype) for role, text in MARKERS.items()}
    runs, learned = [], []
    for turn, role in enumerate(chain.from_iterable(conversations)):
        runs += [markers[role], ids[offsets[turn] : offsets[turn + 1]]]
        learned += [False, role == LEARNED_ROLE]
    sizes = np.array([len(run) for run in runs], dtype=np.int64)
    edges = np.cumsum([0, *sizes])[2 * np.cumsum([0, *map(len, conversations)])]
    loss_mask = np.repeat(np.array(learned, dtype=np.uint8), sizes)
    return Encoded(np.concatenate([ids[:0], *runs]), np.diff(edges), loss_mask)


def _without_unencodable(job: Job, batch: TextBatch, stats: ReadStats) -> TextBatch:
    """Finds the documents that need a byte which the vocabulary lacks."""
    engine, added = job.tokenizer.engine, job.tokenizer.added(job.allowed_special)
    texts, kept, conversations, first = batch.texts(), [], [], 0
    for roles in batch.conversations or [[""]] * len(texts):
        document = texts[first : first + len(roles)]
        try:
            engine.count(_native.Texts.of_objects(document, allow_bytes=True), added, threads=1)
        except ValueError as error:
            if not (batch.starts_document and batch.ends_document):
                raise ValueError(
                    f"{batch.place_of(first)}: {error}, in a document too long to take back; "
                    "divide it with `per_line=True` or `separator=`, and use `skip_bad=True`"
                ) from None
            stats.reject(f"{batch.place_of(first)}: {error}", job.read.skip_bad)
        else:
            kept += document
            conversations.append(roles)
        first += len(roles)
    smaller = TextBatch.of(kept, batch.place_of)
    return smaller if batch.conversations is None else replace(smaller, conversations=conversations)
