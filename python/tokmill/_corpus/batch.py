"""What every reader yields: UTF-8 bytes and document offsets."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import refuse_single_text, to_utf8
from tokmill._chat.conversation import Conversation, text_of
from tokmill._corpus.stats import ReadStats

BATCH_SIZE = 4 << 20  # bytes, about, of the texts of an iterator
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

    @classmethod
    def joined(cls, batches: Sequence[TextBatch]) -> TextBatch:
        """Each must hold whole texts."""
        firsts = list(accumulate(map(len, batches), initial=0))
        places = [batch.place_of for batch in batches]

        def place_of(index: int) -> str:
            number = bisect_right(firsts, index) - 1
            return places[number](index - firsts[number])

        data, offsets = [], [0]
        for batch in batches:
            start, *ends = batch.offsets.tolist()
            data.append(batch.data[start : ends[-1]])
            shift = offsets[-1] - start
            offsets += [end + shift for end in ends]
        return cls(b"".join(data), np.array(offsets, np.int64), place_of)  # type: ignore[arg-type]

    @property
    def is_whole_texts(self) -> bool:
        return self.starts_document and self.ends_document and self.conversations is None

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


class Parcel(NamedTuple):
    """Some of a file. It is cheap to take, and any thread can do the rest of the reading."""

    size: int
    parse: Callable[[ReadStats], Iterable[TextBatch]]

    @classmethod
    def of(cls, batch: TextBatch) -> Parcel:
        return cls(len(batch.data), lambda _: [batch])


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
