"""Streams of bytes, as iterators of blocks and as file objects."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

from tokmill._corpus.kinds import HEAD_SIZE

BLOCK_SIZE = 2 << 20  # about what one thread takes at a time


def blocks_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    while block := file.read(BLOCK_SIZE):
        yield block


def peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the first few kilobytes, and all the blocks."""
    first = next(blocks, b"")
    while len(first) < HEAD_SIZE and (more := next(blocks, None)) is not None:
        first += more
    return first[:HEAD_SIZE], chain(iter([first] if first else []), blocks)


class BlockFile(io.RawIOBase):
    """For a library that reads from a file."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest, self.position = filter(None, blocks), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        self.position += count
        return count


@contextmanager
def spooled(blocks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """For a format that is read from its end."""
    with tempfile.TemporaryFile() as file:
        file.writelines(blocks)
        file.seek(0)
        yield file
