"""A hash of a file's whole content, which can be computed for several ranges in parallel.

Each block of the content gets an XXH3-128 that is seeded with its number, and these are summed.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

import xxhash

HASHED_BLOCK = 1 << 20
HASHED_HEAD_SIZE = 1024  # An append compares only files whose first so many bytes agree.
FIRST_DOCUMENTS = 8  # Their hashes identify a file in any format, even if some are edited.


def combine_hashes(first: int, second: int) -> int:
    """Joins the hashes of two ranges of one file."""
    return (first + second) % (1 << 128)


def short_hash(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def start_alike(first_documents: Collection[str], others: Collection[str]) -> bool:
    """Whether most of one file's first documents are among another's."""
    own, theirs = set(first_documents), set(others)
    return 2 * len(own & theirs) > min(len(own), len(theirs))


class ContentHash:
    """Hashes a file's bytes in order from `start`, which must be a multiple of HASHED_BLOCK."""

    def __init__(self, start: int = 0) -> None:
        self.position = start
        self.head = b""
        self._finished_blocks = 0
        self._block = xxhash.xxh3_128(seed=start // HASHED_BLOCK)

    def update(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        if self.position < HASHED_HEAD_SIZE:
            self.head += rest[: HASHED_HEAD_SIZE - self.position]
        while rest:
            room = HASHED_BLOCK - self.position % HASHED_BLOCK
            self._block.update(rest[:room])
            self.position += min(room, len(rest))
            rest = rest[room:]
            if self.position % HASHED_BLOCK == 0:
                self._finished_blocks += self._block.intdigest()
                self._block = xxhash.xxh3_128(seed=self.position // HASHED_BLOCK)

    def hashing(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields the blocks unchanged, and hashes each."""
        for block in blocks:
            self.update(block)
            yield block

    @property
    def value(self) -> int:
        """The hash of the bytes so far."""
        unfinished = self._block.intdigest() if self.position % HASHED_BLOCK else 0
        return combine_hashes(self._finished_blocks, unfinished)
