"""Encodes a batch of texts, ids, conversations or prompts into the arrays of a shard."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._base.checked_json import Json
from tokmill._base.record_kinds import CHAT
from tokmill._chat.conversation import ASSISTANT, Conversation, is_learned, text_of
from tokmill._chat.forms import ChatForm
from tokmill._chat.limits import TemplateLimitError
from tokmill._chat.messages import other_keys_in
from tokmill._chat.prompt_records import PromptRecord
from tokmill._corpus.batch import GivenIds, Metadata, TextBatch
from tokmill._corpus.ordered_pool import raise_if_cancelled
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.prompts import PromptEncoder
from tokmill._prepare.settings import PrepareSettings, SurroundingIds

_Record = TypeVar("_Record")
_Rendered = TypeVar("_Rendered")


def encode_documents(settings: PrepareSettings, batch: TextBatch, stats: ReadStats) -> Encoded:
    """Encodes a batch of any kind. A bad record raises, or is skipped and noted in `stats`."""
    if batch.conversations is not None:
        return _encode_conversations(settings, batch, batch.conversations, stats)
    if batch.prompts is not None:
        return _encode_prompts(settings, batch, batch.prompts, stats)
    if batch.given_ids is not None:
        return _join_given(settings, batch, batch.given_ids, stats)
    try:
        return _encode_texts(settings, batch)
    except ValueError:
        return _encode_texts(settings, _without_unencodable(settings, batch, stats))


def _encode_texts(settings: PrepareSettings, batch: TextBatch) -> Encoded:
    added = settings.tokenizer.added(settings.allowed_special)
    ends = batch.ends_within(settings.ends)
    ids, offsets = settings.tokenizer.encode_flat(
        batch.native(), added, ends, num_threads=settings.num_threads
    )
    encoded = Encoded(ids, np.diff(offsets), None, batch.metadata, batch.ends_document)
    return _with_one_begin_token(settings, encoded, ends) if batch.starts_document else encoded


def _with_one_begin_token(
    settings: PrepareSettings, encoded: Encoded, ends: SurroundingIds
) -> Encoded:
    """Removes the second begin token from each document whose own text started with one."""
    if not settings.surrounding_ids[0]:
        return encoded
    before, after = ends
    lengths = encoded.lengths
    non_empty = np.flatnonzero(lengths > len(before) + len(after))
    firsts = (lengths.cumsum() - lengths)[non_empty] + len(before)
    is_doubled = encoded.ids[firsts] == settings.surrounding_ids[0][0]
    if is_doubled.any():
        encoded.ids = np.delete(encoded.ids, firsts[is_doubled])
        lengths[non_empty[is_doubled]] -= 1
    return encoded


def _without_unencodable(
    settings: PrepareSettings, batch: TextBatch, stats: ReadStats
) -> TextBatch:
    """Rejects the documents that need a byte which the vocabulary lacks, and returns the rest."""
    engine = settings.tokenizer.engine
    added = settings.tokenizer.added(settings.allowed_special)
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
            stats.reject(batch.place_of(index), str(error), settings.read.skip_bad)
    return batch.take(np.array(kept, np.int64))


def _join_given(
    settings: PrepareSettings, batch: TextBatch, given: list[GivenIds], stats: ReadStats
) -> Encoded:
    """Joins ids that the caller encoded.

    Ids without a mask get the same special tokens as a text.
    """
    dtype = settings.tokenizer.id_dtype()
    max_id = settings.tokenizer.max_id
    ends: SurroundingIds = ([], []) if settings.kind == CHAT else settings.ends
    kept = []
    for index, (ids, _) in enumerate(given):
        if ids.size == 0 or 0 <= ids.min() <= ids.max() <= max_id:
            kept.append(index)
            continue
        problem = (
            f"ids must be whole numbers from 0 to {max_id}; give the `encoding=` that made them"
        )
        stats.reject(batch.place_of(index), problem, settings.read.skip_bad)
    before, after = (np.array(end, dtype) for end in ends)
    pieces = [piece for n in kept for piece in (before, given[n].ids.astype(dtype), after)]
    masks: list[Any] = [np.empty(0, np.uint8), *(given[n].loss_mask for n in kept)]
    encoded = Encoded(
        ids=np.concatenate([before[:0], *pieces]),
        lengths=np.array([len(given[n].ids) for n in kept], np.int64) + len(before) + len(after),
        loss_mask=np.concatenate(masks) if settings.kind == CHAT else None,
        metadata=batch.metadata.take(np.array(kept, np.int64)),
    )
    return _with_one_begin_token(settings, encoded, ends)


def _encode_conversations(
    settings: PrepareSettings, batch: TextBatch, conversations: list[Conversation], stats: ReadStats
) -> Encoded:
    form = settings.chat_form()
    threads = native_threads(settings.num_threads)
    _note_unused_keys(settings, conversations, stats)
    render = partial(_documents_of, settings, form, settings.chat_variables())
    return _render_and_encode(
        settings, batch, conversations, stats, render, partial(_encode_records, form, threads)
    )


def _encode_prompts(
    settings: PrepareSettings, batch: TextBatch, records: list[PromptRecord], stats: ReadStats
) -> Encoded:
    encoder = PromptEncoder(settings)
    _note_unused_keys(settings, [record.conversations[0] for record in records], stats)
    return _render_and_encode(settings, batch, records, stats, encoder.render, encoder.encode)


def _render_and_encode(
    settings: PrepareSettings,
    batch: TextBatch,
    records: list[_Record],
    stats: ReadStats,
    render: Callable[[_Record], _Rendered],
    encode: Callable[[list[_Rendered], Metadata], Encoded],
) -> Encoded:
    """Renders and encodes records, and rejects each one for which either raises ValueError."""
    rendered = {}  # by index in the batch
    for index, record in enumerate(records):
        raise_if_cancelled()
        try:
            rendered[index] = render(record)
        except TemplateLimitError as error:
            raise ValueError(f"{batch.place_of(index)}: {error}") from None
        except ValueError as error:
            stats.reject(batch.place_of(index), str(error), settings.read.skip_bad)

    def encode_these(indexes: list[int]) -> Encoded:
        metadata = batch.metadata.take(np.array(indexes, np.int64))
        return encode([rendered[index] for index in indexes], metadata)

    try:
        return encode_these(list(rendered))
    except ValueError:  # one of them needs a byte that the vocabulary lacks
        for index in list(rendered):
            try:
                encode_these([index])
            except ValueError as error:
                stats.reject(batch.place_of(index), str(error), settings.read.skip_bad)
                del rendered[index]
    return encode_these(list(rendered))


def _documents_of(
    settings: PrepareSettings, form: ChatForm, variables: Json, conversation: Conversation
) -> list[Any]:
    """Renders a conversation as one or more documents. Raises ValueError if it cannot be stored."""
    if conversation.objection is not None:
        raise ValueError(conversation.objection)
    messages = conversation.messages
    if messages and text_of(messages[0]).startswith(settings.disallowed_specials):
        raise ValueError(
            "its first message starts with a special token, so a chat template seems to have "
            'written it already; give the plain messages, or `allowed_special="all"`'
        )
    if settings.chat.learn == "last":
        for earlier in [message for message in messages if message["role"] == ASSISTANT][:-1]:
            earlier["weight"] = 0
    with_variables = conversation.with_messages(messages)
    with_variables.variables = variables | conversation.variables
    documents = form.documents(with_variables)
    if not any(map(is_learned, messages)):
        raise ValueError(
            "it has no turn of the assistant's to learn, so its mask would be empty; "
            'to store prompts, give `kind="prompt"`'
        )
    return documents


def _note_unused_keys(
    settings: PrepareSettings, conversations: list[Conversation], stats: ReadStats
) -> None:
    """Notes the records' keys that neither the template, `keep` nor `filters` reads."""
    unused: dict[str, None] = {}
    present: set[str] = set()
    for conversation in conversations:
        unused |= dict.fromkeys(conversation.unused_keys)
        present.update(conversation.variables)
        for message in conversation.messages:
            if len(message) > 2:
                present |= other_keys_in(message)
    form = settings.chat_form()
    kept = {name.split(".")[0] for name in settings.steps.fields}
    unread = sorted(str(key) for key in present if not form.reads(key))
    stats.note_unused(key for key in [*unused, *unread] if key not in kept)


def _encode_records(
    form: ChatForm, threads: int, records: list[list[Any]], metadata: Metadata
) -> Encoded:
    """Encodes rendered conversations. Each of `records` lists one conversation's documents."""
    documents = [document for record in records for document in record]
    indexes = np.array([index for index, record in enumerate(records) for _ in record], np.int64)
    ids, lengths, mask = form.encode(documents, threads)
    ends_record = np.diff(indexes, append=-1) != 0
    return Encoded(ids, lengths, mask, metadata.take(indexes), ends_record=ends_record)
