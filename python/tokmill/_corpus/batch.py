"""What every reader yields: UTF-8 bytes and document offsets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import refuse_single_text, to_utf8
from tokmill._base.errors import warn
from tokmill._chat.conversation import Conversation, text_of

BATCH_SIZE = 4 << 20  # bytes, about
MAX_DOCUMENT_SIZE = 256 << 20  # of a JSON record, or of text that has nowhere to be cut


@dataclass
class TextBatch:
    data: bytes | memoryview | NDArray[np.uint8]
    offsets: NDArray[np.int64]
    place_of: Callable[[int], str]  # where the i-th text came from, for errors
    # A huge document comes as batches of one text each, cut where that changes no id.
    starts_document: bool = True
    ends_document: bool = True
    # In chat data each text is one turn, and `place_of` goes by these.
    conversations: list[Conversation] | None = None

    @classmethod
    def of(
        cls, texts: Sequence[bytes], place_of: Callable[[int], str], **details: Any
    ) -> TextBatch:
        offsets = np.zeros(len(texts) + 1, dtype=np.int64)
        np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=offsets[1:])
        return cls(b"".join(texts), offsets, place_of, **details)

    @classmethod
    def of_conversations(
        cls, conversations: list[Conversation], place_of: Callable[[int], str]
    ) -> TextBatch:
        turns = [to_utf8(text_of(message)) for each in conversations for message in each.messages]
        return cls.of(turns, place_of, conversations=conversations)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def ends_within(self, ends: tuple[list[int], list[int]]) -> tuple[list[int], list[int]]:
        """Of the ids that go before a document and after it, returns those within this batch."""
        before, after = ends
        return before if self.starts_document else [], after if self.ends_document else []

    def native(self) -> _native.Texts:
        return _native.Texts.of_buffer(self.data, self.offsets, self.starts_document)

    def texts(self) -> list[bytes]:
        return [bytes(self.data[start:end]) for start, end in pairwise(self.offsets.tolist())]


@dataclass
class ReadStats:
    """What a reader has been through. Progress bars read it from another thread."""

    bytes_read: int = 0
    skipped: int = 0
    first_problem: str = ""

    def reject(self, problem: str, skip_bad: bool) -> None:
        """Raises ValueError for a bad record, unless such records are to be skipped."""
        if not skip_bad:
            raise ValueError(f"{problem}; `skip_bad=True` passes over such records")
        self.skipped += 1
        self.first_problem = self.first_problem or problem

    def add(self, other: ReadStats) -> None:
        self.bytes_read += other.bytes_read
        self.skipped += other.skipped
        self.first_problem = self.first_problem or other.first_problem

    def warn_of_skipped(self) -> None:
        if self.skipped:
            first = self.first_problem and f", such as {self.first_problem}"
            warn(f"skipped {self.skipped} bad record(s){first}")


def numbered(what: str, first: int) -> Callable[[int], str]:
    return lambda index: f"{what} {first + index}"


def batches_of_texts(texts: Iterable[object], stats: ReadStats) -> Iterator[TextBatch]:
    refuse_single_text(texts)
    held: list[bytes] = []
    size = done = 0
    for text in texts:
        if not isinstance(text, (str, bytes)):
            raise TypeError(f"text {done + len(held)} is a {type(text).__name__}, not str or bytes")
        held.append(to_utf8(text))
        stats.bytes_read += len(held[-1])
        size += len(held[-1]) + 32  # so that empty texts fill a batch too
        if size >= BATCH_SIZE:
            yield TextBatch.of(held, numbered("text", done))
            held, size, done = [], 0, done + len(held)
    if held:
        yield TextBatch.of(held, numbered("text", done))
