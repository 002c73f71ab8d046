"""`ReadStats`: the bytes that were read, the bad records, and the files that were left out."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tokmill._base.errors import warn
from tokmill._corpus.content_hash import FIRST_DOCUMENTS, combine_hashes

HIDDEN = "hidden"
EXCLUDED = "excluded"
IGNORED = "named in .gitignore"
BINARY = "binary"
NO_FILE = "a link or not a regular file"
ABOUT_THE_DATA = "a data set's card, marker or cache"
LINK = "a link in a source tree"
STRAY = "a script, log or note beside the data"
LEFTOVER = "a backup or an unfinished download"
SIDECAR = "a WebDataset sample's label or metadata"
WORKBOOK = "a workbook; save its sheet as CSV"
A_STORE = "part of a token store"
DUPLICATE = "the same as another input"
ALREADY_STORED = "already in the store"

_MAX_UNUSED_KEYS = 50
_MAX_CAUSES = 20
_PARTICULARS = re.compile(r" \(.*\)|;.*|.* is (?=not valid \S+ at byte)| at byte.*", re.DOTALL)


class InputRead(NamedTuple):
    """What reading a file, or a range of one, has shown of it."""

    hash: int = 0  # of its decompressed content
    size: int = 0  # of its decompressed content
    head: str = ""  # a hash of its start
    first_documents: str = ""  # their hashes, with spaces between
    lines: int = 0  # if it is read by lines

    def followed_by(self, later: InputRead) -> InputRead:
        documents = f"{self.first_documents} {later.first_documents}".split()
        return InputRead(
            hash=combine_hashes(self.hash, later.hash),
            size=self.size + later.size,
            head=self.head or later.head,
            first_documents=" ".join(documents[:FIRST_DOCUMENTS]),
            lines=self.lines + later.lines,
        )


@dataclass
class ReadStats:
    """Counts of what was read and what was not. Progress bars read it from another thread."""

    bytes_read: int = 0
    filtered: int = 0  # records, by `filters`
    dropped: int = 0  # by `transform`
    causes_of_skips: dict[str, int] = field(default_factory=dict)
    first_problem: str = ""
    left_out: dict[str, tuple[int, str]] = field(default_factory=dict)  # how many, and the first
    unused_keys: list[str] = field(default_factory=list)  # of conversations' records
    fields_seen: set[str] = field(default_factory=set)  # of those to keep or filter by
    inputs: dict[str, InputRead] = field(default_factory=dict)  # by `Source.key`

    @property
    def skipped(self) -> int:
        return sum(self.causes_of_skips.values())

    def reject(self, place: str, problem: str, skip_bad: bool) -> None:
        """Raises ValueError for a bad record, unless such records are to be skipped."""
        if not skip_bad:
            raise ValueError(f"{place}: {problem}; `skip_bad=True` skips such records")
        self._count_skips(re.sub(r"(?<=message )\d+", "N", _PARTICULARS.sub("", problem)), 1)
        self.first_problem = self.first_problem or f"{place}: {problem}"

    def _count_skips(self, cause: str, count: int) -> None:
        causes = self.causes_of_skips
        if cause not in causes and len(causes) >= _MAX_CAUSES:
            cause = "other causes"
        causes[cause] = causes.get(cause, 0) + count

    def note_input(self, key: str, read: InputRead) -> None:
        earlier = self.inputs.get(key)
        self.inputs[key] = read if earlier is None else earlier.followed_by(read)

    def leave_out(self, name: str, reason: str, count: int = 1) -> None:
        before, first = self.left_out.get(reason, (0, name))
        self.left_out[reason] = before + count, first

    def note_unused(self, keys: Iterable[str]) -> None:
        self.unused_keys = list(dict.fromkeys([*self.unused_keys, *keys]))[:_MAX_UNUSED_KEYS]

    def add(self, other: ReadStats) -> None:
        self.bytes_read += other.bytes_read
        self.filtered += other.filtered
        self.dropped += other.dropped
        for cause, count in other.causes_of_skips.items():
            self._count_skips(cause, count)
        self.first_problem = self.first_problem or other.first_problem
        self.note_unused(other.unused_keys)
        self.fields_seen |= other.fields_seen
        for reason, (count, first) in other.left_out.items():
            self.leave_out(first, reason, count)
        for key, read in other.inputs.items():
            self.note_input(key, read)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"fields_seen": sorted(self.fields_seen)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> ReadStats:
        inputs = {key: InputRead(*read) for key, read in content["inputs"].items()}
        return replace(cls(**content), fields_seen=set(content["fields_seen"]), inputs=inputs)

    def take(self) -> ReadStats:
        """Returns the counts so far, and resets them."""
        taken = ReadStats(**vars(self))
        vars(self).update(vars(ReadStats()))
        return taken

    def what_was_left_out(self) -> list[str]:
        return [
            f"{first}{f' and {count - 1:,} more' if count > 1 else ''} ({reason})"
            for reason, (count, first) in self.left_out.items()
        ]

    def warn_of_losses(self) -> None:
        if self.skipped:
            first = self.first_problem and f", such as {self.first_problem}"
            warn(f"skipped {self.skipped} bad record(s){first}")
        if self.left_out.keys() - {HIDDEN, EXCLUDED}:  # Users expect these two.
            warn(f"left out {'; '.join(self.what_was_left_out())}")
