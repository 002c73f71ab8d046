"""Reads a store in a bucket: by ranges, on a pool of threads, and through an optional cache."""

from __future__ import annotations

import hashlib
import random
import re
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokmill import _native
from tokmill._store.bucket import request_pool
from tokmill._store.documents import token_stream
from tokmill._store.files import Files
from tokmill._store.manifest import File
from tokmill._store.storage import Storage

TokenRange = tuple[int, int]  # a start and a length, in tokens

_MAX_REQUEST_SIZE = 4 << 20  # bytes
_MAX_MERGED_GAP = 16 << 10  # a gap of this size is quicker to read than a second request
_SPOOLED_AT_ONCE = 32 << 20

# The block cache.
BLOCK_SIZE = 128 << 10
DEFAULT_SIZE = 10 << 30
_KEY_SIZE = 16
_CHECKSUM_SIZE = 16
_SLOT_SIZE = BLOCK_SIZE + 4096  # the header takes a page of the disk
_WAYS = 8  # how many slots a block may be in


class RemoteFiles(Files):
    """A bucket's files, perhaps behind a cache."""

    def __init__(self, storage: Storage, manifest: bytes, blocks: BlockCache | None) -> None:
        super().__init__(storage, manifest)
        self._cache = blocks

    def read(self, file: File, start: int, stop: int) -> bytes:
        if self._cache is None or file.size is None or file.sha256 is None or start >= stop:
            return self._fetch(file, start, stop)
        size = BLOCK_SIZE
        numbers = range(start // size, (stop - 1) // size + 1)
        blocks = {number: self._cache.get(file.sha256, number) for number in numbers}
        if missing := [number for number in numbers if blocks[number] is None]:
            first, last = missing[0], missing[-1]
            data = self._fetch(file, first * size, min((last + 1) * size, file.size))
            for number in missing:
                block = blocks[number] = data[(number - first) * size :][:size]
                self._cache.put(file.sha256, number, block)
        return b"".join(filter(None, blocks.values()))[start % size :][: stop - start]

    def _fetch(self, file: File, start: int, stop: int | None) -> bytes:
        try:
            if stop is None:
                return self.storage.read(file.name)
            data = self.storage.read_often(file.name, start, stop)
        except FileNotFoundError:
            raise self.error_for(file, "is missing") from None
        if len(data) != stop - start:
            raise self.error_for(file, f"gave {len(data):,} bytes for a range of {stop - start:,}")
        return data

    def error_for(self, file: File, problem: str) -> ValueError:
        if self._cache is not None and file.sha256 and file.size:
            self._cache.evict(file.sha256, file.size)
        return super().error_for(file, problem)

    def _read_whole(self, file: File) -> NDArray[np.uint8]:
        data = self._fetch(file, 0, None) if file.size is None else self.read(file, 0, file.size)
        if file.sha256 not in (None, hashlib.sha256(data).hexdigest()):
            raise self.error_for(file, "is damaged: its checksum differs")
        return np.frombuffer(data, np.uint8)

    def whole(self, files: Sequence[File]) -> list[NDArray[np.uint8]]:
        return list(request_pool().map(self._read_whole, files))

    def stream(self, files: Sequence[File], dtype: np.dtype[Any]) -> RemoteStream:
        return RemoteStream(self, files, dtype)


class RemoteStream:
    """Files end to end, like `_native.TokenStream`, but fetched on demand."""

    def __init__(self, source: Files, files: Sequence[File], dtype: np.dtype[Any]) -> None:
        self._source = source
        self._files = files
        self.dtype = dtype
        self._starts = list(accumulate((file.size or 0 for file in files), initial=0))

    def __len__(self) -> int:
        return self._starts[-1] // self.dtype.itemsize

    def copy(self, start: int, count: int) -> NDArray[np.uint8]:
        return np.frombuffer(self.request([(start, count)]).take(start, count), np.uint8)

    def request(self, ranges: Sequence[TokenRange]) -> Download:
        """Starts to fetch ranges, and returns at once. Nearby ranges share a request."""
        merged: list[list[int]] = []
        for first, count in sorted(ranges):
            if not 0 <= first <= first + count <= len(self):
                raise ValueError(f"{count} tokens from {first} run past the end, at {len(self)}")
            start, stop = first * self.dtype.itemsize, (first + count) * self.dtype.itemsize
            if merged and start <= merged[-1][1] + _MAX_MERGED_GAP:
                merged[-1][1] = max(merged[-1][1], stop)
            else:
                merged.append([start, stop])
        pieces = dict(piece for start, stop in merged for piece in self._pieces(start, stop))
        return Download(pieces, self.dtype.itemsize)

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[int, Future[bytes]]]:
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            offset = self._starts[number]
            end = min(stop, self._starts[number + 1], start + _MAX_REQUEST_SIZE)
            file = self._files[number]
            yield (
                start,
                request_pool().submit(self._source.read, file, start - offset, end - offset),
            )
            start = end

    def spool_to_disk(self) -> _native.TokenStream:
        """Downloads the whole stream into a temporary file, and maps that."""
        if len(self) == 0:
            return token_stream([], self.dtype)
        with tempfile.TemporaryFile() as file:
            for start in range(0, len(self), _SPOOLED_AT_ONCE):
                file.write(self.copy(start, min(_SPOOLED_AT_ONCE, len(self) - start)).data)
            file.flush()
            return token_stream([np.memmap(file, np.uint8, "r")], self.dtype)


class Download:
    """Ranges of a RemoteStream that are being fetched."""

    def __init__(self, pieces: dict[int, Future[bytes]], item_size: int) -> None:
        """`pieces` is keyed by each piece's byte offset, in ascending order."""
        self._starts = list(pieces)
        self._pieces = list(pieces.values())
        self._item_size = item_size

    def take(self, start: int, count: int) -> bytearray:
        """Waits for one of the ranges, and returns its bytes."""
        at, size = start * self._item_size, count * self._item_size
        taken = bytearray()
        number = bisect_right(self._starts, at) - 1
        while len(taken) < size:
            offset = at + len(taken) - self._starts[number]
            taken += memoryview(self._pieces[number].result())[offset : offset + size - len(taken)]
            number += 1
        return taken

    def cancel(self) -> None:
        for piece in self._pieces:
            piece.cancel()


class BlockCache:
    """A local cache of a bucket's blocks, which any number of processes share without a lock.

    A block's key has its file's checksum, so stores can share a cache, and no block is stale.

    The folder has a fixed number of slots, each a file of at most one block, so it cannot outgrow
    its bound. A block may be in any of a few slots that its key picks. Each slot starts with its
    key and a checksum, so one that a kill cut short, or two writers mixed, counts as empty.
    """

    def __init__(self, folder: Path, size: int) -> None:
        self.folder = folder
        self.size = size
        self._slots = size // _SLOT_SIZE
        folder.mkdir(parents=True, exist_ok=True)
        self._has_trimmed = False

    def _key_and_slots(self, sha256: str, block: int) -> tuple[bytes, list[Path]]:
        key = xxhash.xxh3_128(f"{sha256} {block}".encode())
        numbers = ((key.intdigest() + way) % self._slots for way in range(min(_WAYS, self._slots)))
        return key.digest(), [self.folder / f"slot-{number}.tokmill" for number in numbers]

    def get(self, sha256: str, block: int) -> bytes | None:
        key, slots = self._key_and_slots(sha256, block)
        for slot in slots:
            with suppress(OSError), slot.open("rb") as file:
                if file.read(_KEY_SIZE) == key:
                    checksum, data = file.read(_CHECKSUM_SIZE), file.read(BLOCK_SIZE)
                    if checksum == xxhash.xxh3_128_digest(key + data):
                        return data
        return None

    def put(self, sha256: str, block: int, data: bytes) -> None:
        key, slots = self._key_and_slots(sha256, block)
        content = key + xxhash.xxh3_128_digest(key + data) + data
        with suppress(OSError):  # a full disk only makes reading slower
            self._trim()
            for slot in slots:
                with suppress(FileExistsError), slot.open("xb") as file:
                    file.write(content)
                    return
            if slots:
                random.Random().choice(slots).write_bytes(content)

    def evict(self, sha256: str, size: int) -> None:
        """Drops the blocks of a file that was damaged when they were fetched."""
        for block in range(size // BLOCK_SIZE + 1):
            key, slots = self._key_and_slots(sha256, block)
            for slot in slots:
                with suppress(OSError), slot.open("r+b") as file:
                    if file.read(_KEY_SIZE) == key:
                        file.truncate(0)

    def _trim(self) -> None:
        """Deletes surplus slots, once. The folder may have been filled under a larger bound."""
        if self._has_trimmed:
            return
        self._has_trimmed = True
        for path in self.folder.iterdir():
            found = re.fullmatch(r"slot-(\d+)\.tokmill", path.name)
            if found and int(found[1]) >= self._slots:
                path.unlink(missing_ok=True)
