"""What a reader has been through: bytes, bad records, and files that it left out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from tokmill._base.errors import warn

HIDDEN = "hidden"
EXCLUDED = "excluded"
IGNORED = "named in .gitignore"
BINARY = "binary"
NO_FILE = "a link or not a regular file"
ABOUT_THE_DATA = "a data set's card, marker or cache"
ALREADY_STORED = "already in the store"

_MAX_UNUSED_KEYS = 50


@dataclass
class ReadStats:
    """Progress bars read it from another thread."""

    bytes_read: int = 0
    skipped: int = 0
    first_problem: str = ""
    left_out: dict[str, tuple[int, str]] = field(default_factory=dict)  # how many, and the first
    unused_keys: list[str] = field(default_factory=list)  # of conversations' records

    def reject(self, problem: str, skip_bad: bool) -> None:
        """Raises ValueError for a bad record, unless such records are to be skipped."""
        if not skip_bad:
            raise ValueError(f"{problem}; `skip_bad=True` passes over such records")
        self.skipped += 1
        self.first_problem = self.first_problem or problem

    def leave_out(self, name: str, reason: str, count: int = 1) -> None:
        before, first = self.left_out.get(reason, (0, name))
        self.left_out[reason] = before + count, first

    def note_unused(self, keys: Iterable[str]) -> None:
        self.unused_keys = list(dict.fromkeys([*self.unused_keys, *keys]))[:_MAX_UNUSED_KEYS]

    def add(self, other: ReadStats) -> None:
        self.bytes_read += other.bytes_read
        self.skipped += other.skipped
        self.first_problem = self.first_problem or other.first_problem
        self.note_unused(other.unused_keys)
        for reason, (count, first) in other.left_out.items():
            self.leave_out(first, reason, count)

    def take(self) -> ReadStats:
        """Returns what has gathered, and starts again from nothing."""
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
        if self.left_out.keys() - {HIDDEN, EXCLUDED}:  # which surprise nobody
            warn(f"left out {'; '.join(self.what_was_left_out())}")
