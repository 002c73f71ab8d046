"""Encodes preference pairs, labelled answers and prompts. Each record becomes one document.

    prompt | chosen answer | rejected answer

Each side is encoded whole, since a token may span the end of the prompt. As in trl, the prompt ends
where its own ids stop being the start of every side.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import native_threads, to_utf8
from tokmill._base.record_kinds import PREFERENCE, UNPAIRED
from tokmill._chat.conversation import Conversation, has_unlearned_parts
from tokmill._chat.prompt_records import PromptRecord
from tokmill._corpus.batch import Metadata
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.settings import PrepareSettings
from tokmill._store.manifest import CHOSEN_LENGTH, HAS_MASK, LABEL, MARGIN, PROMPT_LENGTH


class _Rendered(NamedTuple):
    """A record's prompt and then each of its sides, as strings or as the chat form wrote them."""

    record: PromptRecord
    sequences: list[Any]
    is_untemplated: bool


class _Ids(NamedTuple):
    """One encoded prompt or side."""

    ids: NDArray[Any]
    mask: NDArray[np.uint8] | None  # None for plain strings


class _Document(NamedTuple):
    """One encoded record."""

    parts: list[NDArray[Any]]  # the prompt's ids, and then each answer's
    masks: list[NDArray[np.uint8]]
    checksum: int  # decides whether the record is held out


class PromptEncoder:
    """Renders records one at a time, and then encodes them together."""

    def __init__(self, settings: PrepareSettings) -> None:
        self._settings = settings
        self._form = settings.chat_form()
        self._variables = settings.chat_variables()
        self._tokenizer = settings.tokenizer
        self._threads = native_threads(settings.num_threads)
        self._before, self._after = (
            np.array(end, settings.tokenizer.id_dtype()) for end in settings.ends
        )
        names = {token: text for text, token in self._tokenizer.special_tokens.items()}
        self._begin_text = names.get(settings.ends[0][0], "") if settings.ends[0] else ""
        self._end_text = names.get(settings.ends[1][-1], "") if settings.ends[1] else ""

    def render(self, record: PromptRecord) -> _Rendered:
        """Renders a record's prompt and sides. Raises ValueError if it cannot be stored whole."""
        if (objection := record.conversations[0].objection) is not None:
            raise ValueError(objection)
        prompt = record.prompt
        if record.texts is not None:
            has_more = len(prompt.messages) > 1 or prompt.tools or prompt.essential_variables()
            if not (has_more or self._settings.chat.renders_strings):
                return _Rendered(record, self._without_ends(record.texts), is_untemplated=True)
            self._check_strings_can_be_messages(record)
        prompt = self._with_variables(prompt)
        sides = [self._render_side(self._with_variables(side)) for side in record.sides]
        # Two conversations that differ from their first messages on have no prompt.
        first = self._form.whole(prompt, True, False) if prompt.messages else sides[0]
        return _Rendered(record, [first, *sides], is_untemplated=False)

    def _check_strings_can_be_messages(self, record: PromptRecord) -> None:
        """Raises unless a record's plain strings may be rendered as messages.

        The caller must have asked for a template, or a store could mix strings with and without
        one.
        """
        if record.is_prompt_implicit:
            raise ValueError(
                "it is two whole strings, which cannot go with a system message, tools or "
                "`chat_template`; leave those out, or name the prompt's field with `field=`"
            )
        if not self._settings.chat.renders_strings:
            raise ValueError(
                "its strings would be joined with no template, and so without its system message, "
                'history or tools; give `chat_template="model"` to write them as messages'
            )

    def _with_variables(self, given: Conversation) -> Conversation:
        conversation = given.with_messages(given.messages)
        conversation.variables = self._variables | given.variables
        return conversation

    def _render_side(self, conversation: Conversation) -> Any:
        whole, *others = self._form.documents(conversation)
        if others:
            raise ValueError(
                "one of its sides has several answers, and the chat template rewrites an earlier "
                "one, so no single sequence can hold them; move the earlier ones into the prompt"
            )
        return whole

    def _without_ends(self, texts: list[str]) -> list[str]:
        """Strips the begin token and end-of-text, which are added as ids.

        trl does not double them either.
        """
        prompt, *sides = (text.removeprefix(self._begin_text) for text in texts)
        if prompt.startswith(self._settings.disallowed_specials):
            raise ValueError(
                "its prompt starts with a special token, so a chat template seems to have written "
                'it; give `allowed_special="all"` to encode such tokens as tokens'
            )
        return [prompt, *(side.removesuffix(self._end_text) for side in sides)]

    def encode(self, rendered: Sequence[_Rendered], metadata: Metadata) -> Encoded:
        """Encodes the records. Raises ValueError if one needs a byte that the vocabulary lacks."""
        texts = [text for each in rendered if each.is_untemplated for text in each.sequences]
        chats = [chat for each in rendered if not each.is_untemplated for chat in each.sequences]
        of_texts, of_chats = iter(self._encode_texts(texts)), iter(self._encode_chats(chats))
        documents = []
        for record, sequences, is_untemplated in rendered:
            prompt, *sides = islice(of_texts if is_untemplated else of_chats, len(sequences))
            if is_untemplated:
                sides = [_Ids(np.concatenate([side.ids, self._after]), None) for side in sides]
            documents.append(_document_of(record, prompt.ids, sides))
        return self._joined([each.record for each in rendered], documents, metadata)

    def _encode_texts(self, texts: list[str]) -> list[_Ids]:
        added = self._tokenizer.added(self._settings.allowed_special)
        ids, offsets = self._tokenizer.encode_flat(
            _native.Texts.of_objects(texts),
            added,
            (self._before.tolist(), ()),
            num_threads=self._settings.num_threads,
        )
        return [_Ids(ids[start:end], None) for start, end in pairwise(offsets.tolist())]

    def _encode_chats(self, chats: list[Any]) -> list[_Ids]:
        ids, lengths, mask = self._form.encode(chats, self._threads)
        spans = pairwise(accumulate(lengths.tolist(), initial=0))
        return [_Ids(ids[start:end], mask[start:end]) for start, end in spans]

    def _joined(
        self, records: list[PromptRecord], documents: list[_Document], metadata: Metadata
    ) -> Encoded:
        no_ids = self._before[:0]
        no_mask = np.empty(0, np.uint8)
        encoded = Encoded(
            ids=np.concatenate([no_ids, *(part for each in documents for part in each.parts)]),
            lengths=np.array([sum(map(len, each.parts)) for each in documents], np.int64),
            loss_mask=None,
            metadata=metadata,
            checksums=np.array([each.checksum for each in documents], np.uint64),
        )
        if self._settings.kind not in (PREFERENCE, UNPAIRED):
            return encoded
        masks = [mask for each in documents for mask in each.masks]
        encoded.loss_mask = np.concatenate([no_mask, *masks])
        arrays = encoded.by_document
        arrays[PROMPT_LENGTH] = np.array([len(each.parts[0]) for each in documents], np.uint32)
        arrays[HAS_MASK] = np.array(list(map(_has_unlearned_tokens, records)), np.uint8)
        if self._settings.kind == PREFERENCE:
            arrays[CHOSEN_LENGTH] = np.array([len(each.parts[1]) for each in documents], np.uint32)
            arrays[MARGIN] = np.array([record.margin for record in records], np.float64)
        else:
            arrays[LABEL] = np.array([record.label for record in records], np.uint8)
        return encoded


def _is_one_answer(record: PromptRecord, side: Conversation) -> bool:
    """Whether all that follows the prompt is to be learned."""
    is_one_message = len(side.messages) == len(record.prompt.messages) + 1
    return is_one_message and not has_unlearned_parts(side.messages[-1])


def _has_unlearned_tokens(record: PromptRecord) -> bool:
    return not all(_is_one_answer(record, side) for side in record.sides)


def _common_prefix_length(first: NDArray[Any], second: NDArray[Any]) -> int:
    length = min(len(first), len(second))
    if first[:length].data == second[:length].data:
        return length
    return int((first[:length] != second[:length]).argmax())


def _length_of_prompt(prompt: NDArray[Any], sides: list[_Ids]) -> int:
    length = min(_common_prefix_length(prompt, side.ids) for side in sides)
    starts = [int(side.mask.argmax()) for side in sides if side.mask is not None]
    if not starts or (length == len(prompt) and length <= min(starts)):
        return min(length, *(len(side.ids) - 1 for side in sides)) if length else 0
    # The template writes the prompt differently once it has an answer.
    return min(_common_prefix_length(sides[0].ids, sides[-1].ids), *starts)


def _document_of(record: PromptRecord, prompt: NDArray[Any], sides: list[_Ids]) -> _Document:
    if not sides:
        return _Document([prompt], [], zlib.crc32(prompt.data))
    length = max(_length_of_prompt(prompt, sides), 0)
    parts = [sides[0].ids[:length]]
    masks = [np.zeros(length, np.uint8)]
    for conversation, (ids, mask) in zip(record.sides, sides, strict=True):
        parts.append(ids[length:])
        if mask is None or _is_one_answer(record, conversation):
            masks.append(np.ones(len(ids) - length, np.uint8))
        else:
            masks.append(mask[length:])
    return _Document(parts, masks, _checksum_of(record, prompt))


def _checksum_of(record: PromptRecord, prompt: NDArray[Any]) -> int:
    """Returns a checksum of the prompt, so that records that share one are held out together."""
    if record.texts is None or not record.is_prompt_implicit:
        return zlib.crc32(prompt.data)
    # The last line of what two whole strings share has the first words of their answers.
    shared = record.texts[0]
    question = shared.rpartition("\n")[0]
    if not question.strip() and "?" in shared:
        question = shared.partition("?")[0]
    return zlib.crc32(to_utf8(question if question.strip() else record.texts[1]))
