"""The work folder of an unfinished run, and the receipts of its finished parts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokmill._corpus.stats import ReadStats
from tokmill._store.manifest import TRAIN, UNFINISHED, File, Shard
from tokmill._store.storage import LocalStorage, Storage

PLAN = "plan.json"

_RECEIPT = re.compile(r"part-(\d+)(-up-to-\d+)?\.json")


@dataclass
class Receipt:
    """The record that one part is finished, written after the shards that it lists."""

    shards: dict[str, Shard]  # by split; a split with no documents has no shard
    records: dict[str, int]  # by split
    stats: ReadStats
    room_left: int = 0  # the tokens below `max_tokens` that the next whole record did not fit in

    @property
    def toward_limit(self) -> int:
        """How much of `max_tokens` this part uses up."""
        return self.tokens + self.room_left

    @property
    def tokens(self) -> int:
        return self.shards[TRAIN].tokens if TRAIN in self.shards else 0

    def files(self) -> Iterator[File]:
        for split, shard in self.shards.items():
            yield from shard.files(split)


def receipt_name(part: int, max_tokens: int | None) -> str:
    """Returns the file name of a part's receipt.

    The name includes the limit, since the last part may be written again with a lower one.
    """
    return f"part-{part}.json" if max_tokens is None else f"part-{part}-up-to-{max_tokens}.json"


@dataclass(frozen=True)
class WorkFolder:
    """The folder that holds one plan and its receipts. It is pickled and sent to workers."""

    storage: Storage
    generation: int  # of the manifest that the run will commit
    plan: str  # the plan's hash

    @classmethod
    def named(cls, storage: Storage, name: str) -> WorkFolder | None:
        """Returns the work folder of this name, or None if the name is not one's."""
        found = re.fullmatch(r"g(\d+)-([0-9a-f]{16})", name)
        return found and cls(storage, int(found[1]), found[2])

    @property
    def name(self) -> str:
        return f"g{self.generation}-{self.plan}"

    @property
    def folder(self) -> str:
        return f"{UNFINISHED}/{self.name}"

    def file(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def finished_parts(self) -> dict[str, int]:
        """Returns the part number of each receipt, by the receipt's name."""
        found = map(_RECEIPT.fullmatch, self.storage.list(self.folder))
        return {match[0]: int(match[1]) for match in found if match}

    def receipt(self, name: str) -> Receipt | None:
        if (data := self.storage.read_if_there(self.file(name))) is None:
            return None
        content = json.loads(data)
        shards = {split: Shard.from_json(shard) for split, shard in content["shards"].items()}
        stats = ReadStats.from_json(content["stats"])
        return Receipt(shards, content["records"], stats, content.get("room_left", 0))

    def receipts(self, names: Sequence[str]) -> dict[str, Receipt]:
        """Reads the named receipts, and skips those that do not exist."""
        found = zip(names, self.storage.map(self.receipt, names), strict=True)
        return {name: receipt for name, receipt in found if receipt is not None}

    def write_receipt(self, name: str, receipt: Receipt) -> None:
        content = {
            "shards": {split: shard.to_json() for split, shard in receipt.shards.items()},
            "records": receipt.records,
            "stats": receipt.stats.to_json(),
            "room_left": receipt.room_left,
        }
        self.storage.write(self.file(name), json.dumps(content).encode())

    def discard(self) -> None:
        """Deletes this folder and, on a local disk, the shards of its finished parts.

        In a bucket, another writer may be committing identical shards, so they are left for a
        sweep.
        """
        if isinstance(self.storage, LocalStorage):
            receipts = self.receipts(list(self.finished_parts())).values()
            self.storage.delete(file.name for receipt in receipts for file in receipt.files())
        self.storage.delete_folder(self.folder)
