"""A local cache of a bucket's blocks, which any number of processes share without a lock.

The folder has a fixed number of slots, each a file of at most one block, so it cannot outgrow its
bound. A block may lie in any of a few slots that its key picks. Each slot starts with its key and
a checksum, so one that a kill cut short, or two writers mixed, counts as empty.
"""

from __future__ import annotations

import random
import re
from contextlib import suppress
from pathlib import Path

import xxhash

BLOCK_SIZE = 128 << 10
DEFAULT_SIZE = 10 << 30

_KEY_SIZE, _CHECKSUM_SIZE = 16, 16
_SLOT_SIZE = BLOCK_SIZE + 4096  # the header takes a page of the disk
_WAYS = 8


class BlockCache:
    """Blocks are known by their file's checksum, so stores can share it, and none is stale."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.size, self._slots = folder, size, size // _SLOT_SIZE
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

    def forget(self, sha256: str, size: int) -> None:
        """Drops the blocks of a file that was damaged when they were fetched."""
        for block in range(size // BLOCK_SIZE + 1):
            key, slots = self._key_and_slots(sha256, block)
            for slot in slots:
                with suppress(OSError), slot.open("r+b") as file:
                    if file.read(_KEY_SIZE) == key:
                        file.truncate(0)

    def _trim(self) -> None:
        """The folder may have been filled under a larger bound."""
        if self._has_trimmed:
            return
        self._has_trimmed = True
        for path in self.folder.iterdir():
            found = re.fullmatch(r"slot-(\d+)\.tokmill", path.name)
            if found and int(found[1]) >= self._slots:
                path.unlink(missing_ok=True)
