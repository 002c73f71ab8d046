"""`TextBatch` and `RawBlock`, which every reader yields, and the metadata of their documents."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import check_not_single_text, to_utf8
from tokmill._base.record_kinds import TEXT
from tokmill._chat.conversation import Conversation
from tokmill._chat.prompt_records import PromptRecord
from tokmill._corpus.content_hash import FIRST_DOCUMENTS, short_hash
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.values import Strings

BATCH_SIZE = 4 << 20  # the rough size in bytes of a batch of an iterator's texts
MAX_DOCUMENT_SIZE = 256 << 20  # of a JSON record, or of text that has nowhere to be cut


@dataclass
class Metadata:
    """The origin and the kept fields of each document in a batch."""

    records: NDArray[np.int64]  # its line, row or item, from 1
    columns: list[Strings] = field(default_factory=list)
    files: NDArray[np.object_] | None = None  # None for an iterator

    def take(self, indexes: NDArray[np.int64]) -> Metadata:
        files = None if self.files is None else self.files[indexes]
        return Metadata(self.records[indexes], [c.take(indexes) for c in self.columns], files)

    @classmethod
    def joined(cls, runs: Sequence[Metadata]) -> Metadata:
        columns = zip(*(run.columns for run in runs), strict=True)
        files = [run.files for run in runs if run.files is not None]
        return cls(
            np.concatenate([run.records for run in runs]),
            list(map(Strings.joined, columns)),
            np.concatenate(files) if files else None,
        )


class GivenIds(NamedTuple):
    """A document that the caller has encoded."""

    ids: NDArray[Any]
    loss_mask: NDArray[Any] | None = None


@dataclass
class TextBatch:
    """Some documents of one kind: texts, conversations, prompts with any answers, or ids."""

    strings: Strings  # in UTF-8. In chat data each is one turn
    metadata: Metadata
    place_of: Callable[[int], str]  # where the i-th document came from, for errors
    # A huge document comes as batches of one text each, cut where that changes no id.
    starts_document: bool = True
    ends_document: bool = True
    kind: str = TEXT
    conversations: list[Conversation] | None = None
    prompts: list[PromptRecord] | None = None
    given_ids: list[GivenIds] | None = None

    @classmethod
    def joined(cls, batches: Sequence[TextBatch]) -> TextBatch:
        """Concatenates batches, each of which must hold whole texts."""
        firsts = list(accumulate(map(len, batches), initial=0))
        places = [batch.place_of for batch in batches]

        def place_of(index: int) -> str:
            number = bisect_right(firsts, index) - 1
            return places[number](index - firsts[number])

        strings = Strings.joined(batch.strings for batch in batches)
        return cls(strings, Metadata.joined([batch.metadata for batch in batches]), place_of)

    def take(self, indexes: NDArray[np.int64]) -> TextBatch:
        """Returns a batch of the texts at these indexes."""
        place_of = self.place_of
        return replace(
            self,
            strings=self.strings.take(indexes),
            metadata=self.metadata.take(indexes),
            place_of=lambda index: place_of(int(indexes[index])),
        )

    @property
    def is_whole_texts(self) -> bool:
        is_texts = self.kind == TEXT and self.given_ids is None
        return is_texts and self.starts_document and self.ends_document

    @property
    def size(self) -> int:
        return int(self.strings.offsets[-1] - self.strings.offsets[0])

    def __len__(self) -> int:
        return len(self.metadata.records)

    def ends_within(self, ends: tuple[list[int], list[int]]) -> tuple[list[int], list[int]]:
        """Returns the ids to put before and after each text. A side where it was cut gets none."""
        before, after = ends
        return before if self.starts_document else [], after if self.ends_document else []

    def first_hashes(self) -> list[str]:
        """Returns the hashes of the first few documents, or nothing if a document is not whole."""
        first: Iterable[bytes] = ()
        if self.conversations is not None:
            first = (repr(each.messages).encode(errors="replace") for each in self.conversations)
        elif self.prompts is not None:
            sides = ([side.messages for side in each.conversations] for each in self.prompts)
            first = (repr(each).encode(errors="replace") for each in sides)
        elif self.given_ids is not None:
            first = (each.ids.astype(np.int64).tobytes() for each in self.given_ids)
        elif self.is_whole_texts:
            data, offsets = self.strings
            first = (bytes(data[start:end]) for start, end in pairwise(offsets))
        return list(map(short_hash, islice(first, FIRST_DOCUMENTS)))

    def native(self) -> _native.Texts:
        return _native.Texts.of_buffer(*self.strings, self.starts_document)

    def texts(self) -> list[bytes]:
        data, offsets = self.strings
        return [bytes(data[start:end]) for start, end in pairwise(offsets.tolist())]


class RawBlock(NamedTuple):
    """An unparsed piece of a file. It is cheap to read, and any thread can then parse it."""

    size: int
    parse: Callable[[ReadStats], Iterable[TextBatch]]

    @classmethod
    def of(cls, batch: TextBatch) -> RawBlock:
        return cls(batch.size, lambda _: [batch])


def numbered(what: str, first: int) -> Callable[[int], str]:
    """Returns a function that names a batch's i-th document, such as "text 12", for errors."""
    return lambda index: f"{what} {first + index}"


def batches_of_texts(
    texts: Iterable[object], stats: ReadStats, before: int = 0
) -> Iterator[TextBatch]:
    """Groups texts into batches. `before` is how many of the iterator's items came earlier."""
    check_not_single_text(texts)
    pending: list[bytes] = []
    size = 0

    def batch() -> TextBatch:
        records = np.arange(before + 1, before + 1 + len(pending))
        return TextBatch(Strings.of(pending), Metadata(records), numbered("text", before))

    for text in texts:
        if not isinstance(text, (str, bytes)):
            raise TypeError(
                f"text {before + len(pending)} is a {type(text).__name__}, not str or bytes"
            )
        pending.append(to_utf8(text))
        stats.bytes_read += len(pending[-1])
        size += len(pending[-1]) + 32  # so that empty texts fill a batch too
        if size >= BATCH_SIZE:
            yield batch()
            before += len(pending)
            pending, size = [], 0
    if pending:
        yield batch()
