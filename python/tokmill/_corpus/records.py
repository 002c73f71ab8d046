"""From a file's records, as Python values, to a batch of their texts or conversations."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from tokmill._base.arguments import to_utf8
from tokmill._chat.records import has_chat_shape, read_record
from tokmill._corpus.batch import TextBatch
from tokmill._corpus.json_values import TOO_DEEP, syntax_problem
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import ReadStats

ABSENT = object()


def look_up(record: object, field: str) -> Any:
    """`field` is a key, or else a path such as "page.body". Returns ABSENT if it leads nowhere."""
    if not isinstance(record, dict):
        return ABSENT
    if field in record:
        return record[field]
    for dot in (at for at, char in enumerate(field) if char == "."):
        if (value := look_up(record.get(field[:dot]), field[dot + 1 :])) is not ABSENT:
            return value
    return ABSENT


def is_document(record: object, options: ReadOptions) -> bool:
    if options.field is not None:
        return look_up(record, options.field) is not ABSENT
    if isinstance(record, dict):
        return isinstance(record.get("text"), str) or has_chat_shape(record)
    return isinstance(record, str)


class Records:
    def __init__(self, place: Callable[[int], str], options: ReadOptions, stats: ReadStats) -> None:
        """`place` words a record's number, for errors."""
        self._place, self._options, self._stats = place, options, stats
        self._field = options.field or "text"
        self._documents: list[Any] = []
        self._numbers: list[int] = []

    def add(self, number: int, given: Any, parse: Callable[[Any], Any] = lambda it: it) -> None:
        try:
            record = parse(given)
            read = self._conversation_of if self._options.is_chat else self._text_of
            self._documents.append(read(record))
        except json.JSONDecodeError as error:
            problem = f"not valid JSON ({syntax_problem(error)} at column {error.colno})"
        except RecursionError:
            problem = TOO_DEEP
        except ValueError as error:
            problem = str(error)
        else:
            self._numbers.append(number)
            return
        self._stats.reject(f"{self._place(number)}: {problem}", self._options.skip_bad)

    def batch(self) -> TextBatch:
        place, numbers = self._place, self._numbers
        make = TextBatch.of_conversations if self._options.is_chat else TextBatch.of
        return make(self._documents, lambda index: place(numbers[index]))

    def _conversation_of(self, record: Any) -> Any:
        if "." in self._field and (messages := look_up(record, self._field)) is not ABSENT:
            record = record | {self._field: messages}
        return read_record(record, self._field)

    def _text_of(self, record: Any) -> bytes:
        if isinstance(record, str) and self._options.field is None:
            return to_utf8(record)
        if not isinstance(record, dict):
            raise ValueError(f"expected an object with a {self._field!r} field")
        text = look_up(record, self._field)
        if text is ABSENT:
            fields = ", ".join(map(repr, list(record)[:20])) or "none"
            raise ValueError(
                f"no field {self._field!r} (there are: {fields}); choose with `field=`"
            )
        if not isinstance(text, str):
            raise ValueError(f"the field {self._field!r} is not a string")
        return to_utf8(text)
