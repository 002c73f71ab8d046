"""Turns records, as Python values, into batches: filters, keeps fields, and transforms.

This is the general path, a record at a time. JSON Lines and tables also have fast paths.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tokmill._base.arguments import to_utf8
from tokmill._base.record_kinds import CHAT, PLURALS, PREFERENCE, PROMPT, TEXT, UNPAIRED
from tokmill._chat.chat_records import MESSAGE_LISTS, MESSAGES, has_chat_shape, read_record
from tokmill._chat.conversation import Conversation, text_of
from tokmill._chat.prompt_records import (
    KEYS,
    PromptRecord,
    check_no_answer_is_lost,
    has_record_shape,
    kind_by_keys,
    read_prompt_record,
)
from tokmill._corpus.batch import GivenIds, Metadata, RawBlock, TextBatch
from tokmill._corpus.json_values import TOO_DEEP, syntax_problem
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.steps import RecordSteps, TransformError
from tokmill._corpus.values import Strings, line_of

_Document = bytes | Conversation | PromptRecord | GivenIds

ABSENT = object()
# Keys that may accompany ids, each with the value that marks an id as padding or not to be learned.
MASK_KEYS = {"labels": -100} | dict.fromkeys(
    ("attention_mask", "completion_mask", "assistant_masks", "loss_mask"), 0
)


def look_up(record: object, field: str) -> Any:
    """Returns a record's field, or ABSENT. `field` is a key, or a path such as "page.body"."""
    if not isinstance(record, Mapping):
        return ABSENT
    if field in record:
        return record[field]
    for dot in (at for at, char in enumerate(field) if char == "."):
        if (value := look_up(record.get(field[:dot]), field[dot + 1 :])) is not ABSENT:
            return value
    return ABSENT


def matching_name(field: str, names: Iterable[Any]) -> str:
    """Returns the one name that equals `field` but for case and surrounding spaces, or `field`."""
    alike = [name for name in names if str(name).strip().casefold() == field.casefold()]
    return alike[0] if len(alike) == 1 else field


def text_field_of(record: object, options: ReadOptions) -> Any:
    """Returns the value of a record's text field, whatever its type, or ABSENT."""
    field = options.field or "text"
    if (value := look_up(record, field)) is ABSENT and isinstance(record, Mapping):
        return record.get(matching_name(field, record), ABSENT)
    return value


def is_document(record: object, options: ReadOptions) -> bool:
    if options.has_transform:
        return isinstance(record, (dict, str))
    if options.field == MESSAGES and isinstance(record, dict):
        return has_record_shape(record)
    if options.field is not None:
        return text_field_of(record, options) is not ABSENT
    if isinstance(record, dict):
        return isinstance(text_field_of(record, options), str) or has_chat_shape(record)
    return isinstance(record, str)


def is_ids(value: Any) -> bool:
    """Whether a value looks like a list of ids, and not like a list of messages."""
    if hasattr(value, "shape"):
        return len(value.shape) == 1 and str(getattr(value, "dtype", "")) != "object"
    is_list = isinstance(value, Sequence) and not isinstance(value, (str, bytes))
    return is_list and (not value or _is_number(value[0]))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, np.number)) or getattr(value, "shape", None) == ()


def is_ids_and_mask(value: object) -> bool:
    """Whether a value is an `(ids, mask)` pair."""
    if not isinstance(value, (list, tuple)) or len(value) != 2:
        return False
    return all(
        isinstance(half, (list, tuple)) or len(getattr(half, "shape", ())) > 0 for half in value
    )


def kind_of(record: object, options: ReadOptions, default: str = TEXT) -> str:
    """Returns a record's kind: TEXT if it has a text, and otherwise what its keys show.

    `options.field` may name a list of messages. `default` is CHAT where the record cannot be a
    text, and the keys then decide even if it has one.
    """
    if options.field == MESSAGES:
        return CHAT
    if not isinstance(record, Mapping):
        is_list = isinstance(record, (list, tuple)) and not is_ids(record)
        return CHAT if is_list and not isinstance(record[0], str) else default  # type: ignore[index]
    value = text_field_of(record, options)
    if options.field is None:
        kind = kind_by_keys(record)
        if value is ABSENT or default != TEXT:
            return kind or default
        has_turns = kind == CHAT and any(isinstance(record.get(k), list) for k in MESSAGE_LISTS)
        is_ambiguous = has_turns or kind in (PREFERENCE, UNPAIRED)
        if kind and is_ambiguous and options.steps is not None:  # only `prepare` has steps
            raise ValueError(
                f"the first record has a text, and also the keys of {PLURALS[kind]}; say which "
                f'they are with `kind="text"` or `kind="{kind}"`'
            )
        return TEXT
    has_messages = isinstance(value, list) and any(isinstance(item, dict) for item in value)
    return CHAT if has_messages else default


class ProcessedRecord(NamedTuple):
    """A record that has passed the filter and the transform, with its kept fields."""

    number: int  # for errors
    record: Any
    kept: list[bytes]


class _Pending(NamedTuple):
    """A document that waits to go into a batch."""

    document: _Document
    number: int  # for errors
    origin: int
    kept: list[bytes]


class RecordCollector:
    """Collects records into batches, and rejects the bad ones."""

    def __init__(
        self,
        place: Callable[[int], str],
        options: ReadOptions,
        stats: ReadStats,
        are_cells: bool = False,
        takes_lists: bool = True,
    ) -> None:
        """`place` names a record by its number, for errors.

        `are_cells` means that the values come from a CSV, and so are all strings. With
        `takes_lists`, a bare list of numbers is a document's ids.
        """
        self._place = place
        self._options = options
        self._stats = stats
        self._field = options.field or "text"
        self._are_cells = are_cells
        self._takes_lists = takes_lists
        self._steps = options.steps or RecordSteps()
        self._need_steps = self._steps.need_records
        self._pending: list[_Pending] = []
        self.size = 0  # roughly, in bytes

    def add(
        self,
        number: int,
        given: Any,
        parse: Callable[[Any], Any] = lambda it: it,
        origin: int | None = None,
    ) -> None:
        """Processes a record and collects its document.

        `origin` is the record's number in a store, if that differs from `number`, which is for
        errors.
        """
        if (processed := self.process(number, given, parse)) is not None:
            self.add_processed(processed, origin or number)

    def process(
        self, number: int, given: Any, parse: Callable[[Any], Any] = lambda it: it
    ) -> ProcessedRecord | None:
        """Parses, filters and transforms a record. Returns None if the record is left out."""
        try:
            record = parse(given)
            if self._need_steps:
                return self._apply_steps(record, number)
            return ProcessedRecord(number, record, [])
        except (ValueError, RecursionError) as error:
            self._reject(number, error)
            return None

    def add_processed(self, processed: ProcessedRecord, origin: int) -> None:
        """Collects the document of a record that `process` returned."""
        read = self._text_of if self._options.is_text else self._messages_of
        try:
            document = read(processed.record)
        except (ValueError, RecursionError) as error:
            self._reject(processed.number, error)
        else:
            self._pending.append(_Pending(document, processed.number, origin, processed.kept))
            self.size += _size_of(document) + sum(map(len, processed.kept))

    def _reject(self, number: int, error: Exception) -> None:
        problem = TOO_DEEP if isinstance(error, RecursionError) else str(error)
        if isinstance(error, json.JSONDecodeError):
            problem = f"not valid JSON ({syntax_problem(error)} at column {error.colno})"
        try:
            self._stats.reject(self._place(number), problem, self._options.skip_bad)
        except ValueError as refusal:
            raise refusal from None

    def _apply_steps(self, record: Any, number: int) -> ProcessedRecord | None:
        steps, stats = self._steps, self._stats
        kept = {}
        if steps.fields:
            values = dict.fromkeys(steps.fields) | self._values_in(record, steps.fields)
            if steps.filter.alternatives and not steps.filter.passes(values, self._are_cells):
                stats.filtered += 1
                return None
            kept = {name: line_of(values[name]) for name in steps.keep}  # before `transform` runs
        if steps.transform is not None:
            try:
                record = steps.transform(record)
            except Exception as error:
                raise TransformError(
                    f"{self._place(number)}: `transform` raised {error!r}"
                ) from error
            if record is None:
                stats.dropped += 1
                return None
            kept |= {name: line_of(new) for name, new in self._values_in(record, kept).items()}
        return ProcessedRecord(number, record, list(kept.values()))

    def _values_in(self, record: Any, fields: Iterable[str]) -> dict[str, Any]:
        found = {name: value for name in fields if (value := look_up(record, name)) is not ABSENT}
        self._stats.fields_seen.update(found)
        return found

    def batches(self) -> list[TextBatch]:
        """Returns the collected documents as batches, and empties the collector."""
        runs = groupby(self._pending, lambda pending: type(pending.document))
        self._pending, self.size = [], 0
        return [self._batch_of(list(run)) for _, run in runs]

    def raw_block(self) -> RawBlock:
        size, batches = self.size, self.batches()
        return RawBlock(size, lambda _: batches)

    def _batch_of(self, pending: list[_Pending]) -> TextBatch:
        documents, numbers, origins, kept = zip(*pending, strict=True)
        columns = list(map(Strings.of, zip(*kept, strict=True)))
        place = self._place
        metadata = Metadata(np.array(origins, np.int64), columns)
        batch = TextBatch(Strings.of([]), metadata, lambda index: place(numbers[index]))
        batch.kind = self._options.kind
        if isinstance(documents[0], GivenIds):
            batch.given_ids = list(documents)
        elif isinstance(documents[0], Conversation):
            batch.conversations = list(documents)
            batch.strings = _turns_of(batch.conversations)
        elif isinstance(documents[0], PromptRecord):
            batch.prompts = list(documents)
            batch.strings = _turns_of(side for each in documents for side in each.conversations)
        else:
            batch.strings = Strings.of(documents)
        return batch

    def _messages_of(self, record: Any) -> Conversation | PromptRecord | GivenIds:
        kind = self._options.kind
        if kind == CHAT and self._options.steps is not None and is_ids_and_mask(record):
            return _pair_of(*record)
        if "." in self._field and (messages := look_up(record, self._field)) is not ABSENT:
            record = record | {self._field: messages}
        if kind == CHAT:
            return read_record(record, self._field)
        read = read_prompt_record(record, kind, self._field, self._steps.keep)
        if kind == PROMPT and self._options.is_kind_guessed:
            check_no_answer_is_lost(read, self._steps.keep)
        return read

    def _text_of(self, record: Any) -> bytes | GivenIds:
        if isinstance(record, Mapping):
            text = text_field_of(record, self._options)
            if text is ABSENT:
                fields = ", ".join(map(repr, list(record)[:20])) or "none"
                or_kind = "" if KEYS.isdisjoint(record) else ", or say what they are with `kind=`"
                raise ValueError(
                    f"no field {self._field!r} (there are: {fields}); choose with `field=`{or_kind}"
                )
            problem = f"the field {self._field!r} is not a string"
            if isinstance(text, Mapping):
                problem += ' (pandas writes such a file unless it is told `orient="records"`)'
        else:
            is_bare = self._options.field is None and (self._takes_lists or not is_ids(record))
            text = record if is_bare or self._steps.transform is not None else None
            problem = f"expected an object with a {self._field!r} field"
            if self._steps.transform is not None:
                problem = f"`transform` gave a {type(record).__name__}, among texts or ids"
        if isinstance(text, (str, bytes)):
            return to_utf8(text)
        if self._options.steps is not None and is_ids(text):
            _check_no_mask(record)
            return GivenIds(_as_id_array(text))
        raise ValueError(problem)


def _turns_of(conversations: Iterable[Conversation]) -> Strings:
    return Strings.of([to_utf8(text_of(turn)) for each in conversations for turn in each.messages])


def _size_of(document: _Document) -> int:
    if isinstance(document, (Conversation, PromptRecord)):
        return 4096  # far more work than a text of its length
    return 32 + (document.ids.nbytes if isinstance(document, GivenIds) else len(document))


def _check_no_mask(record: Any) -> None:
    """Raises if a record of ids has a mask that excludes some of them, since it would be lost."""
    for key, masked in MASK_KEYS.items():
        if is_ids(mask := look_up(record, key)) and masked in mask:
            raise ValueError(
                f"its {key!r} would be lost, so every id would be learned; have `transform` "
                "return `(ids, mask)`, or only the ids"
            )


def _as_id_array(given: Any) -> Any:
    """Returns the ids as a new integer array. A generator may yield the same array repeatedly."""
    ids = np.asarray(given).copy()
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise ValueError("ids must be whole numbers, in one list")
    return ids


def _pair_of(given_ids: Any, given_mask: Any) -> GivenIds:
    ids, mask = np.asarray(given_ids), np.asarray(given_mask)
    if ids.ndim != 1 or ids.shape != mask.shape:
        raise ValueError(f"ids and mask must be of one length, not {ids.shape} and {mask.shape}")
    if mask.dtype.kind not in "biuf" or not ((mask == 0) | (mask == 1)).all():
        raise ValueError("a mask may hold only 0 and 1")
    if not mask.any():
        raise ValueError("its mask is empty, so it has nothing to learn")
    return GivenIds(_as_id_array(ids), mask.astype(np.uint8))


def filtered(
    batch: TextBatch, values: Mapping[str, list[Any]], steps: RecordSteps, stats: ReadStats
) -> TextBatch:
    """Applies `filters` to a batch on a fast path.

    Raises ValueError if a value cannot be tested. The general path can then name the bad record.
    """
    if not steps.filter.alternatives:
        return batch
    passing = np.flatnonzero(steps.filter.passing(values))
    stats.filtered += len(batch) - len(passing)
    return batch if len(passing) == len(batch) else batch.take(passing)
