"""Streams the items of a JSON array, or values that each span several lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tokmill._corpus.batch import MAX_DOCUMENT_SIZE
from tokmill._corpus.charsets import checked_utf8
from tokmill._corpus.sources import Source

# int() refuses thousands of digits, and a field that nobody reads may have them.
DECODER = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < 600 else float(text))
TOO_DEEP = "the JSON is nested too deeply"
TOO_LONG = "the record is over the limit of 256 MiB"

_NON_SPACE = re.compile(r"[^ \t\r\n]")


class JsonValues:
    def __init__(self, blocks: Iterable[bytes], source: Source) -> None:
        self._rest = (block.decode() for block in checked_utf8(blocks, source))
        self._name = source.name
        self._text, self._at, self._line = "", 0, 1

    def items(self) -> Iterator[tuple[int, Any, int]]:
        """Yields the line, the value and the length of each."""
        while self._next_char():
            if not self._take("["):
                yield self._value()
                continue
            while not self._take("]"):
                yield self._value()
                if not self._take(",") and self._next_char() != "]":
                    raise self._error("not valid JSON (expected , or ])")

    def _error(self, problem: str, lines_on: int = 0) -> ValueError:
        return ValueError(f"{self._name}, line {self._line + lines_on}: {problem}")

    def _read_more(self) -> bool:
        self._text, self._at = self._text[self._at :], 0
        had = len(self._text)
        if had > MAX_DOCUMENT_SIZE:
            raise self._error(TOO_LONG)
        # Doubling keeps the cost of parsing a long record again and again linear.
        wanted = min(2 * had, MAX_DOCUMENT_SIZE)
        while len(self._text) <= wanted and (more := next(self._rest, None)) is not None:
            self._text += more
        return len(self._text) > had

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _next_char(self) -> str:
        while True:
            non_space = _NON_SPACE.search(self._text, self._at)
            self._advance(non_space.start() if non_space else len(self._text))
            if non_space or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, char: str) -> bool:
        found = self._next_char() == char
        self._at += found
        return found

    def _value(self) -> tuple[int, Any, int]:
        self._next_char()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise self._error(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                lines_on = self._text.count("\n", self._at, error.pos)
                if not (cut_short and self._read_more()):
                    raise self._error(f"not valid JSON ({error.msg})", lines_on) from None
            else:
                found = self._line, value, end - self._at
                self._advance(end)
                return found
