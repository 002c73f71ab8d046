"""One file's contents, out of any archive and compression, as a reader is given them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from tokmill._base.caching import cached_property
from tokmill._corpus.blocks import spooled
from tokmill._corpus.sources import Source


@dataclass
class Input:
    name: str
    format: str
    head: bytes
    blocks: Iterator[bytes]  # from the start, head and all
    source: Source | None = None  # if these are its bytes as they lie
    lines: int = 0  # how many line ends a reader of lines has passed

    @property
    def start(self) -> int:
        return self.source.start if self.source else 0

    def first_byte(self) -> int:
        return self.source.first_byte() if self.source else 0

    @cached_property
    def _lines_before(self) -> int:
        return self.source.lines_before() if self.source else 0

    def place_of_line(self, line: int, is_one_of_many: bool) -> str:
        """`line` counts from where reading began. Counting those before reads the file again."""
        if is_one_of_many and self.start:
            return f"{self.name}, line {line} after byte {self.start}"
        return f"{self.name}, line {self._lines_before + line}"

    @property
    def in_place(self) -> Source | None:
        return self.source if self.source and self.source.is_read_in_place else None

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        if self.in_place is None:
            with spooled(self.blocks) as file:
                yield file
            return
        location = self.in_place.location
        location.check_unchanged()
        try:
            with location.open() as file:
                yield file
        except Exception:
            location.check_unchanged()  # which may be the true cause
            raise
        location.check_unchanged()
