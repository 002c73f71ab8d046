"""Hashes a source's content while a reader goes through it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from tokmill._corpus import content_hash
from tokmill._corpus.content_hash import ContentHash
from tokmill._corpus.opening import content_of
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import InputRead, ReadStats


def _round_up_to_block(position: int) -> int:
    """Rounds a position up to the start of a hashed block."""
    return -(-position // content_hash.HASHED_BLOCK) * content_hash.HASHED_BLOCK


class SourceHasher:
    """Hashes the blocks that start in a source's byte range.

    It reads for itself any bytes of them that the reader does not.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._hash = ContentHash(_round_up_to_block(source.start))
        self._stop = None if source.end is None else _round_up_to_block(source.end)
        self._blocks: Iterator[bytes] = iter(())

    def hashing(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Yields the decompressed blocks to the reader, and hashes them on the way."""
        if not self._source.is_opened_by_its_reader:
            blocks = self._blocks = self._hashed(blocks)
        # A reader may close this wrapper, and `finish` can still read the rest of the blocks.
        return (block for block in blocks)

    def _hashed(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        position = self._source.first_byte()
        self._read_up_to(position if self._stop is None else min(position, self._stop))
        for block in blocks:
            stop = None if self._stop is None else max(self._stop - position, 0)
            self._hash.update(memoryview(block)[max(self._hash.position - position, 0) : stop])
            position += len(block)
            yield block

    def _read_up_to(self, stop: int) -> None:
        if self._hash.position >= stop:
            return
        with self._source.location.open() as file:
            file.seek(self._hash.position)
            while block := file.read(min(stop - self._hash.position, content_hash.HASHED_BLOCK)):
                self._hash.update(block)
        self._source.location.check_unchanged()

    def finish(self) -> InputRead:
        """Hashes whatever the reader left unread, and returns the result."""
        deque(self._blocks, maxlen=0)
        source = self._source
        size = source.location.size or 0
        if source.is_read_in_place:
            self._read_up_to(size if self._stop is None else min(size, self._stop))
        head = content_hash.short_hash(self._hash.head) if source.start == 0 else ""
        return InputRead(
            self._hash.value, self._hash.position - _round_up_to_block(source.start), head
        )


def summary_of_text(text: bytes) -> InputRead:
    """Returns what a `SourceHasher` would, for a small file that is one document."""
    hashed = ContentHash()
    hashed.update(text)
    head = content_hash.short_hash(hashed.head)
    document = content_hash.short_hash(text)
    return InputRead(hashed.value, len(text), head, document)


def blocks_in(source: Source) -> Iterator[bytes]:
    """Returns a file's decompressed blocks."""
    return content_of(source.name, source.read(ReadStats())).blocks


def start_of(source: Source) -> bytes:
    if source.is_read_in_place:
        with source.location.open(sparsely=True) as file:
            return file.read(content_hash.HASHED_HEAD_SIZE)
    return content_of(source.name, source.read(ReadStats())).head[: content_hash.HASHED_HEAD_SIZE]
