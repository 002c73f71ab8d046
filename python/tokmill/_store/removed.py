"""The file in which a curated store says why each document of its inputs was removed.

It is the length of a JSON header as an int64, that header, and then a row for each document.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from tokmill._base.checked_json import (
    check_each,
    check_version,
    damaged,
    errors_naming,
    parse_json_object,
    required,
)

_FORMAT, _VERSION = "tokmill-removed", 1

# For contamination, `match` is the item's place in the header.
ROW = np.dtype(
    [
        ("store", "<u4"),
        ("document", "<i8"),
        ("reason", "u1"),
        ("match_store", "<u4"),
        ("match", "<i8"),
    ]
)


class Reason(IntEnum):
    """Why a document was removed, as a row has it."""

    EXACT = 0
    NEAR = 1
    HELD_OUT = 2
    CONTAMINATION = 3


REASONS = ("exact duplicate", "near duplicate", "held-out duplicate", "contamination")


class Document(NamedTuple):
    """A document of one of the stores that were curated."""

    store: int  # its place among them, from 0
    document: int


class Removed(NamedTuple):
    """A document that was removed. `store` and `document` are as in `Document`."""

    store: int
    document: int
    reason: str
    match: Document | str  # the one that is kept, which may be held out; or the evaluation item


def to_bytes(
    rows: NDArray[Any], matched_items: list[str], items: int, items_too_short: int
) -> bytes:
    content = {
        "format": _FORMAT,
        "version": _VERSION,
        "items": items,
        "items_too_short": items_too_short,
        "matched_items": matched_items,
    }
    header = json.dumps(content).encode()
    return b"".join([len(header).to_bytes(8, "little"), header, rows.view(np.uint8).data])


class RemovedDocuments(Sequence[Removed]):
    """What `curate` removed, in the order of its inputs.

    `items` is how many distinct evaluation items there were, and `items_too_short` how many of
    those were not looked for.
    """

    def __init__(self, data: NDArray[np.uint8], name: str) -> None:
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = parse_json_object(data[8 : min(start, len(data))].tobytes(), name)
        with errors_naming(name):
            check_version(header.get("version"), _VERSION, name)
            self.items: int = required(header, "items", int)
            self.items_too_short: int = required(header, "items_too_short", int)
            self._matched_items: list[str] = required(header, "matched_items", list)
            check_each(self._matched_items, str, "its items")
            if start > len(data) or (len(data) - start) % ROW.itemsize:
                raise damaged("it ends within a row")
        self._rows, self._name = data[start:].view(ROW), name

    @property
    def counts(self) -> dict[str, int]:
        """How many documents were removed for each reason that occurs."""
        counts = np.bincount(self._rows["reason"]).tolist()
        return {reason: count for reason, count in zip(REASONS, counts, strict=False) if count}

    def with_reason(self, reason: str) -> Iterator[Removed]:
        """Yields those that were removed for one reason."""
        indexes = np.flatnonzero(self._rows["reason"] == REASONS.index(reason))
        return (self[int(index)] for index in indexes)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} for {reason}" for reason, count in self.counts.items())
        short = f"; {self.items_too_short:,} of {self.items:,} items were too short to look for"
        return f"<Removed: {counts or 'nothing'}{short if self.items else ''}>"

    @overload
    def __getitem__(self, index: int) -> Removed: ...
    @overload
    def __getitem__(self, index: slice) -> list[Removed]: ...
    def __getitem__(self, index: int | slice) -> Removed | list[Removed]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        store, document, reason, match_store, match = self._rows[index].item()
        is_item = reason == Reason.CONTAMINATION
        if reason >= len(REASONS) or (is_item and not 0 <= match < len(self._matched_items)):
            raise ValueError(f"{self._name} is damaged: row {index} is impossible")
        matched = self._matched_items[match] if is_item else Document(match_store, match)
        return Removed(store, document, REASONS[reason], matched)
