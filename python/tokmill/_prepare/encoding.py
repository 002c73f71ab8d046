"""A batch of documents to the arrays that a shard holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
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
from tokmill._corpus.batch import GivenIds, Metadata, TextBatch
from tokmill._corpus.side_by_side import raise_if_cancelled
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.job import Around, Job


@dataclass
class Encoded:
    """Some documents' ids, end to end."""

    ids: NDArray[Any]
    lengths: NDArray[np.int64]  # of each document
    loss_mask: NDArray[np.uint8] | None
    metadata: Metadata
    ends_document: bool = True  # False if the only document goes on in the next batch
    checksums: NDArray[np.uint64] | None = None  # of each document, if the split goes by them
    ends_record: NDArray[np.bool_] | None = None  # for each, if any record has several

    def ends_of_records(self) -> NDArray[np.bool_]:
        return np.ones(len(self.lengths), bool) if self.ends_record is None else self.ends_record

    @property
    def count_of_records(self) -> int:
        """Of those that end here."""
        return int(self.ends_of_records().sum()) if self.ends_document else 0

    def take(self, documents: NDArray[np.int64]) -> Encoded:
        edges = np.concatenate([[0], self.lengths.cumsum()])

        def taken(array: NDArray[Any]) -> NDArray[Any]:
            data, _ = _native.take_texts(array.view(np.uint8), edges * array.itemsize, documents)
            return data.view(array.dtype)

        return Encoded(
            ids=taken(self.ids),
            lengths=self.lengths[documents],
            loss_mask=None if self.loss_mask is None else taken(self.loss_mask),
            metadata=self.metadata.take(documents),
            ends_document=self.ends_document,
            ends_record=self.ends_of_records()[documents],
        )

    def cut(self, documents: int, tokens_too_many: int) -> Encoded:
        """Returns the first documents, the last of which ends early."""
        cut = self.take(np.arange(documents))
        size = len(cut.ids) - tokens_too_many
        cut.lengths[-1] -= tokens_too_many
        cut.ends_of_records()[-1] = True
        mask = None if cut.loss_mask is None else cut.loss_mask[:size]
        return replace(cut, ids=cut.ids[:size], loss_mask=mask, ends_document=True)


def encode_documents(job: Job, batch: TextBatch, stats: ReadStats) -> Encoded:
    if batch.conversations is not None:
        return _encode_conversations(job, batch, batch.conversations, stats)
    if batch.given_ids is not None:
        return _join_given(job, batch, batch.given_ids, stats)
    try:
        return _encode_texts(job, batch)
    except ValueError:
        return _encode_texts(job, _without_unencodable(job, batch, stats))


def _encode_texts(job: Job, batch: TextBatch) -> Encoded:
    added, ends = job.tokenizer.added(job.allowed_special), batch.ends_within(job.ends)
    ids, offsets = job.tokenizer.encode_flat(
        batch.native(), added, ends, num_threads=job.num_threads
    )
    encoded = Encoded(ids, np.diff(offsets), None, batch.metadata, batch.ends_document)
    return _with_one_begin_token(job, encoded, ends) if batch.starts_document else encoded


def _with_one_begin_token(job: Job, encoded: Encoded, ends: Around) -> Encoded:
    """A document may already start with the token that was put before it."""
    if not job.around[0]:
        return encoded
    (before, after), lengths = ends, encoded.lengths
    filled = np.flatnonzero(lengths > len(before) + len(after))
    firsts = (lengths.cumsum() - lengths)[filled] + len(before)
    is_doubled = encoded.ids[firsts] == job.around[0][0]
    if is_doubled.any():
        encoded.ids = np.delete(encoded.ids, firsts[is_doubled])
        lengths[filled[is_doubled]] -= 1
    return encoded


def _without_unencodable(job: Job, batch: TextBatch, stats: ReadStats) -> TextBatch:
    """Finds the documents that need a byte which the vocabulary lacks."""
    engine, added = job.tokenizer.engine, job.tokenizer.added(job.allowed_special)
    kept = []
    for index, text in enumerate(batch.texts()):
        try:
            engine.count(_native.Texts.of_objects([text], allow_bytes=True), added, threads=1)
            kept.append(index)
        except ValueError as error:
            if not (batch.starts_document and batch.ends_document):
                raise ValueError(
                    f"{batch.place_of(index)}: {error}, in a document too long to take back; "
                    "divide it with `per_line=True` or `separator=`, and use `skip_bad=True`"
                ) from None
            stats.reject(batch.place_of(index), str(error), job.read.skip_bad)
    return batch.take(np.array(kept, np.int64))


def _join_given(job: Job, batch: TextBatch, given: list[GivenIds], stats: ReadStats) -> Encoded:
    """Ids with a mask are stored as they are. Others get what a text gets around it."""
    dtype, max_id = job.tokenizer.id_dtype(), job.tokenizer.max_id
    ends: Around = ([], []) if job.is_chat else job.ends
    kept = []
    for index, (ids, _) in enumerate(given):
        if ids.size == 0 or 0 <= ids.min() <= ids.max() <= max_id:
            kept.append(index)
            continue
        problem = (
            f"ids must be whole numbers from 0 to {max_id}; give the `encoding=` that made them"
        )
        stats.reject(batch.place_of(index), problem, job.read.skip_bad)
    before, after = (np.array(end, dtype) for end in ends)
    pieces = [piece for n in kept for piece in (before, given[n].ids.astype(dtype), after)]
    masks: list[Any] = [np.empty(0, np.uint8), *(given[n].loss_mask for n in kept)]
    encoded = Encoded(
        ids=np.concatenate([before[:0], *pieces]),
        lengths=np.array([len(given[n].ids) for n in kept], np.int64) + len(before) + len(after),
        loss_mask=np.concatenate(masks) if job.is_chat else None,
        metadata=batch.metadata.take(np.array(kept, np.int64)),
    )
    return _with_one_begin_token(job, encoded, ends)


def _encode_conversations(
    job: Job, batch: TextBatch, conversations: list[Conversation], stats: ReadStats
) -> Encoded:
    form, variables, records = job.chat_form(), dict(job.chat.variables), {}
    if job.chat_time is not None:
        variables["strftime_now"] = datetime.fromisoformat(job.chat_time).strftime
    for index, conversation in enumerate(conversations):
        raise_if_cancelled()
        try:
            records[index] = _documents_of(job, form, conversation, variables)
        except TemplateLimitError as error:
            raise ValueError(f"{batch.place_of(index)}: {error}") from None
        except ValueError as error:
            stats.reject(batch.place_of(index), str(error), job.read.skip_bad)
    used = {name.split(".")[0] for name in job.steps.fields}
    stats.note_unused(key for key in _unused_keys(conversations, form) if key not in used)
    threads = native_threads(job.num_threads)
    try:
        return _encode_records(form, records, batch.metadata, threads)
    except ValueError:  # one of them needs a byte that the vocabulary lacks
        for index in list(records):
            try:
                form.encode(records[index], threads)
            except ValueError as error:
                stats.reject(batch.place_of(index), str(error), job.read.skip_bad)
                del records[index]
    return _encode_records(form, records, batch.metadata, threads)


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


def _encode_records(
    form: ChatForm, records: dict[int, list[Any]], metadata: Metadata, threads: int
) -> Encoded:
    """`records` has the documents of each, by its index in the batch."""
    documents = [document for record in records.values() for document in record]
    indexes = np.array([index for index, record in records.items() for _ in record], np.int64)
    ids, lengths, mask = form.encode(documents, threads)
    ends_record = np.diff(indexes, append=-1) != 0
    return Encoded(ids, lengths, mask, metadata.take(indexes), ends_record=ends_record)
