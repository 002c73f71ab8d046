"""Streams the items of a JSON array, or values that each span several lines.

ijson would do this, but it cannot say which line an item is on, turns a lone surrogate into a
question mark, and refuses NaN.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

from tokmill import _native
from tokmill._corpus import batch

# int() refuses thousands of digits, and a field that nobody reads may have them.
DECODER = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 600 else float(text))
TOO_DEEP = "the JSON is nested too deeply"
TOO_LONG = "the record is over the limit of 256 MiB"

_CHECKED_EARLY = 1 << 16
_SPACE = re.compile(rb"[ \t\r\n]*")


class NotJson(ValueError):
    """The file could be read, but its content is not the JSON that was expected."""


def syntax_problem(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at")


class Item(NamedTuple):
    """A parsed value, with the line that it starts on and its length in bytes."""

    line: int
    value: Any
    length: int


class JsonValues:
    """Reads values one at a time from a stream."""

    def __init__(self, blocks: Iterable[bytes], name: str) -> None:
        """The blocks must be valid UTF-8."""
        self._rest = iter(blocks)
        self._name = name
        self._text = b""
        self._at = 0
        self._line = 1

    def items(self) -> Iterator[Item]:
        """Yields the top-level values. An array is replaced by its items."""
        while first := self._next_char():
            yield from self._items_of_array() if first == b"[" else [self._value()]

    def first_value(self) -> Any:
        return self._value().value

    def wrapped_items(
        self, keys: Container[str], is_record: Callable[[Any], bool]
    ) -> Iterator[Item]:
        """Yields the items of the array that each object has under one of `keys`.

        Raises if there are records anywhere else, which would be lost.
        """
        while self._next_char():
            self._expect(b"{", "expected an object")
            has_found = False
            while not self._take(b"}"):
                key = str(self._value().value)
                self._expect(b":", "expected :")
                if key.lower() in keys and self._next_char() == b"[" and not has_found:
                    has_found = True
                    yield from self._items_of_array()
                elif isinstance(other := self._value().value, list) and any(map(is_record, other)):
                    raise self._error(
                        f"it has records under several keys, such as {key!r}; "
                        "save those that you want as JSON Lines"
                    )
                if self._next_char() != b"}":
                    self._expect(b",", "expected , or }")
            if not has_found:
                raise self._error(
                    "it has no list of records, unlike the objects before it; "
                    "save the records that you want as JSON Lines"
                )

    def _items_of_array(self) -> Iterator[Item]:
        self._take(b"[")
        while not self._take(b"]"):
            yield self._value()
            if self._next_char() != b"]":
                self._expect(b",", "expected , or ]")

    def _expect(self, char: bytes, problem: str) -> None:
        if not self._take(char):
            raise self._error(f"not valid JSON ({problem})")

    def _error(self, problem: str, line_offset: int = 0) -> NotJson:
        return NotJson(f"{self._name}, line {self._line + line_offset}: {problem}")

    def _read_more(self) -> bool:
        blocks = [self._text[self._at :]]
        old_size = size = len(blocks[0])
        if old_size > batch.MAX_DOCUMENT_SIZE:
            raise self._error(TOO_LONG)
        # Doubling keeps the cost of searching a long record again and again linear.
        wanted = min(2 * old_size, batch.MAX_DOCUMENT_SIZE)
        while size <= wanted and (more := next(self._rest, None)) is not None:
            blocks.append(more)
            size += len(more)
        self._text, self._at = b"".join(blocks), 0
        return size > old_size

    def _advance(self, end: int) -> None:
        self._line += self._text.count(b"\n", self._at, end)
        self._at = end

    def _next_char(self) -> bytes:
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space is not None
            self._advance(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, char: bytes) -> bool:
        found = self._next_char() == char
        self._at += found
        return found

    def _value(self) -> Item:
        self._next_char()
        length = self._length_of_value()
        line, end = self._line, self._at + length
        value = self._parsed(self._text[self._at : end].decode(), is_whole=True)
        self._advance(end)
        return Item(line, value, length)

    def _parsed(self, text: str, is_whole: bool) -> Any:
        try:
            return DECODER.decode(text)
        except RecursionError:
            raise self._error(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            is_at_the_cut = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
            if is_whole or not is_at_the_cut:
                problem = f"not valid JSON ({syntax_problem(error)})"
                raise self._error(problem, error.lineno - 1) from None

    def _length_of_value(self) -> int:
        while (length := _native.end_of_json_value(memoryview(self._text)[self._at :])) is None:
            # A syntax error near the value's start may be why it never ends, so check for one.
            start = self._text[self._at : self._at + _CHECKED_EARLY]
            self._parsed(start.decode(errors="ignore"), is_whole=False)
            if not self._read_more():
                return len(self._text)
        return length
