"""One file's contents, out of any archive and compression, as a reader is given them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from tokmill._corpus.blocks import spooled
from tokmill._corpus.sources import Source


@dataclass
class Input:
    name: str
    format: str
    head: bytes
    blocks: Iterator[bytes]  # from the start, head and all
    source: Source | None = None  # if these are its bytes as they lie

    @property
    def start(self) -> int:
        return self.source.start if self.source else 0

    def first_byte(self) -> int:
        return self.source.first_byte() if self.source else 0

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
