"""A batch of documents to the arrays that a shard holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._base.errors import warn
from tokmill._chat.conversation import Conversation, is_learned
from tokmill._corpus.batch import TextBatch
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.job import Job


@dataclass
class Encoded:
    ids: NDArray[Any]
    lengths: NDArray[np.int64]  # of each document
    loss_mask: NDArray[np.uint8] | None
    ends_document: bool = True  # False if the only document goes on in the next batch
    checksums: NDArray[np.uint64] | None = None  # of each document, if the split goes by them

    def select(self, documents: NDArray[np.bool_]) -> Encoded:
        if documents.all():
            return self
        edges = np.cumsum(np.concatenate([[0], self.lengths]))
        runs = edges[np.flatnonzero(np.diff(documents, prepend=False, append=False))].reshape(-1, 2)

        def chosen(array: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([array[:0], *(array[start:end] for start, end in runs.tolist())])

        mask = None if self.loss_mask is None else chosen(self.loss_mask)
        return Encoded(chosen(self.ids), self.lengths[documents], mask, self.ends_document)


def encode_documents(job: Job, batch: TextBatch, stats: ReadStats) -> Encoded:
    if batch.conversations is not None:
        return _encode_conversations(job, batch.conversations, batch.place_of, stats)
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
    return Encoded(ids, np.diff(offsets), None, batch.ends_document)


def _without_unencodable(job: Job, batch: TextBatch, stats: ReadStats) -> TextBatch:
    """Finds the documents that need a byte which the vocabulary lacks."""
    engine, added = job.tokenizer.engine, job.tokenizer.added(job.allowed_special)
    kept = []
    for index, text in enumerate(batch.texts()):
        try:
            engine.count(_native.Texts.of_objects([text], allow_bytes=True), added, threads=1)
            kept.append(text)
        except ValueError as error:
            if not (batch.starts_document and batch.ends_document):
                raise ValueError(
                    f"{batch.place_of(index)}: {error}, in a document too long to take back; "
                    "divide it with `per_line=True` or `separator=`, and use `skip_bad=True`"
                ) from None
            stats.reject(f"{batch.place_of(index)}: {error}", job.read.skip_bad)
    return TextBatch.of(kept, batch.place_of)


def _encode_conversations(
    job: Job, conversations: list[Conversation], place_of: Callable[[int], str], stats: ReadStats
) -> Encoded:
    form, rendered = job.chat_form(), {}
    for index, conversation in enumerate(conversations):
        try:
            each = form.render(conversation)
            _check_teaches(job, conversation)
            rendered[index] = each
        except ValueError as error:
            stats.reject(f"{place_of(index)}: {error}", job.read.skip_bad)
    threads = native_threads(job.num_threads)
    try:
        return Encoded(*form.encode(list(rendered.values()), threads))
    except ValueError:  # one of them needs a byte that the vocabulary lacks
        for index in list(rendered):
            try:
                form.encode([rendered[index]], threads)
            except ValueError as error:
                stats.reject(f"{place_of(index)}: {error}", job.read.skip_bad)
                del rendered[index]
    return Encoded(*form.encode(list(rendered.values()), threads))


def _check_teaches(job: Job, conversation: Conversation) -> None:
    if any(map(is_learned, conversation.messages)):
        return
    if job.chat_templates is not None:
        raise ValueError("it has no turn of the assistant's to learn, so its mask would be empty")
    # Programs that name no template have always had these stored.
    warn(
        "a conversation has no turn of the assistant's to learn, and is stored all the same; "
        "give a `chat_template` to have such records named"
    )
