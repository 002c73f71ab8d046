"""Hashes a source's content while a reader goes through it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from tokmill._corpus import content_hash, file_formats
from tokmill._corpus.content_hash import ContentHash
from tokmill._corpus.opening import content_of
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import InputRead, ReadStats


def _block_from(position: int) -> int:
    return -(-position // content_hash.HASHED_BLOCK) * content_hash.HASHED_BLOCK


class SourceHasher:
    """A range of a file hashes the blocks that start in it, and reads what its reader does not."""

    def __init__(self, source: Source) -> None:
        self._source, self._hash = source, ContentHash(_block_from(source.start))
        self._stop = None if source.end is None else _block_from(source.end)
        self._passing: Iterator[bytes] = iter(())

    def passing(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Takes the decompressed blocks, on their way to the reader."""
        if not (
            self._source.is_read_in_place and self._source.format in (*file_formats.TABLES, "zip")
        ):
            blocks = self._passing = self._hashed(blocks)
        return (block for block in blocks)  # which a reader may drop without ending ours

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
        deque(self._passing, maxlen=0)
        source, size = self._source, self._source.location.size or 0
        if source.is_read_in_place:
            self._read_up_to(size if self._stop is None else min(size, self._stop))
        head = content_hash.short_hash(self._hash.head) if source.start == 0 else ""
        return InputRead(self._hash.value, self._hash.position - _block_from(source.start), head)


def summary_of_text(text: bytes) -> InputRead:
    """The same at once, for a small file that is one document."""
    hashed = ContentHash()
    hashed.update(text)
    head, document = content_hash.short_hash(hashed.head), content_hash.short_hash(text)
    return InputRead(hashed.value, len(text), head, document)


def blocks_in(source: Source) -> Iterator[bytes]:
    """Returns a file's decompressed blocks."""
    return content_of(source.name, source.read(ReadStats())).blocks


def start_of(source: Source) -> bytes:
    if source.is_read_in_place:
        with source.location.open(sparsely=True) as file:
            return file.read(content_hash.HEAD_SIZE)
    return content_of(source.name, source.read(ReadStats())).head[: content_hash.HEAD_SIZE]
