"""Streams the items of a JSON array, or values that each span several lines.

ijson would do this, but it cannot say which line an item is on, and refuses NaN.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tokmill import _native
from tokmill._corpus import batch

# int() refuses thousands of digits, and a field that nobody reads may have them.
DECODER = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 600 else float(text))
TOO_DEEP = "the JSON is nested too deeply"
TOO_LONG = "the record is over the limit of 256 MiB"

_CHECKED_EARLY = 1 << 16
_SPACE = re.compile(rb"[ \t\r\n]*")


class NotJson(ValueError):
    """The file could be read, and this is what is wrong with it."""


def syntax_problem(error: json.JSONDecodeError) -> str:
    return error.msg.removesuffix(" at")


class JsonValues:
    def __init__(self, blocks: Iterable[bytes], name: str) -> None:
        """The blocks are valid UTF-8."""
        self._rest, self._name = iter(blocks), name
        self._text, self._at, self._line = b"", 0, 1

    def items(self) -> Iterator[tuple[int, Any, int]]:
        """Yields the line, the value and the length of each."""
        while self._next_char():
            if not self._take(b"["):
                yield self._value()
                continue
            while not self._take(b"]"):
                yield self._value()
                if not self._take(b",") and self._next_char() != b"]":
                    raise self._error("not valid JSON (expected , or ])")

    def _error(self, problem: str, lines_on: int = 0) -> NotJson:
        return NotJson(f"{self._name}, line {self._line + lines_on}: {problem}")

    def _read_more(self) -> bool:
        blocks = [self._text[self._at :]]
        had = size = len(blocks[0])
        if had > batch.MAX_DOCUMENT_SIZE:
            raise self._error(TOO_LONG)
        # Doubling keeps the cost of searching a long record again and again linear.
        wanted = min(2 * had, batch.MAX_DOCUMENT_SIZE)
        while size <= wanted and (more := next(self._rest, None)) is not None:
            blocks.append(more)
            size += len(more)
        self._text, self._at = b"".join(blocks), 0
        return size > had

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

    def _value(self) -> tuple[int, Any, int]:
        self._next_char()
        length = self._length_of_value()
        line, end = self._line, self._at + length
        value = self._parsed(self._text[self._at : end].decode(), is_whole=True)
        self._advance(end)
        return line, value, length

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
            # A fault near its start may be why it never ends.
            start = self._text[self._at : self._at + _CHECKED_EARLY]
            self._parsed(start.decode(errors="ignore"), is_whole=False)
            if not self._read_more():
                return len(self._text)
        return length
