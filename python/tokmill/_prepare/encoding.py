"""A batch of documents to the arrays that a shard holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._base.stored import Json
from tokmill._chat.conversation import ASSISTANT, Conversation, is_learned
from tokmill._chat.encoded import ChatForm
from tokmill._chat.limits import TemplateLimitError
from tokmill._chat.messages import other_keys_in
from tokmill._corpus.batch import TextBatch
from tokmill._corpus.side_by_side import raise_if_cancelled
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.job import Job


@dataclass
class Encoded:
    ids: NDArray[Any]
    lengths: NDArray[np.int64]  # of each document
    loss_mask: NDArray[np.uint8] | None
    ends_document: bool = True  # False if the only document goes on in the next batch
    checksums: NDArray[np.uint64] | None = None  # of each document, if the split goes by them
    records: NDArray[np.int64] | None = None  # how many documents each has, if any has several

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
    form, variables, records = job.chat_form(), dict(job.chat.variables), {}
    if job.chat_time is not None:
        variables["strftime_now"] = datetime.fromisoformat(job.chat_time).strftime
    for index, conversation in enumerate(conversations):
        raise_if_cancelled()
        try:
            records[index] = _documents_of(job, form, conversation, variables)
        except TemplateLimitError as error:
            raise ValueError(f"{place_of(index)}: {error}") from None
        except ValueError as error:
            stats.reject(f"{place_of(index)}: {error}", job.read.skip_bad)
    stats.note_unused(_unused_keys(conversations, form))
    threads = native_threads(job.num_threads)
    try:
        return _encode_records(form, list(records.values()), threads)
    except ValueError:  # one of them needs a byte that the vocabulary lacks
        for index in list(records):
            try:
                form.encode(records[index], threads)
            except ValueError as error:
                stats.reject(f"{place_of(index)}: {error}", job.read.skip_bad)
                del records[index]
    return _encode_records(form, list(records.values()), threads)


def _documents_of(
    job: Job, form: ChatForm, conversation: Conversation, variables: Json
) -> list[Any]:
    if conversation.objection is not None:
        raise ValueError(conversation.objection)
    messages = conversation.messages
    if job.chat.learn == "last":
        for earlier in [message for message in messages if message["role"] == ASSISTANT][:-1]:
            earlier["weight"] = 0
    asked = conversation.with_messages(messages)
    asked.variables = variables | conversation.variables
    documents = form.documents(asked)
    if not any(map(is_learned, messages)):
        raise ValueError("it has no turn of the assistant's to learn, so its mask would be empty")
    return documents


def _unused_keys(conversations: list[Conversation], form: ChatForm) -> list[str]:
    unused: dict[str, None] = {}
    offered: set[str] = set()
    for conversation in conversations:
        unused |= dict.fromkeys(conversation.unused_keys)
        offered.update(conversation.variables)
        for message in conversation.messages:
            if len(message) > 2:
                offered |= other_keys_in(message)
    return [*unused, *sorted(str(key) for key in offered if not form.reads(key))]


def _encode_records(form: ChatForm, records: list[list[Any]], threads: int) -> Encoded:
    documents = [document for record in records for document in record]
    encoded = Encoded(*form.encode(documents, threads))
    if len(documents) > len(records):
        encoded.records = np.array(list(map(len, records)), np.int64)
    return encoded
