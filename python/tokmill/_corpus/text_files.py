"""Reads plain text: a document for each file, for each line, or between separators."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import to_utf8
from tokmill._corpus import batch, blocks
from tokmill._corpus.batch import Metadata, RawBlock, TextBatch, numbered
from tokmill._corpus.charsets import utf8_blocks
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.records import RecordCollector
from tokmill._corpus.sources import Input
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.values import Strings

# Returns the last place where UTF-8 text can be cut without changing its ids, or 0.
FindCut = Callable[[memoryview], int]


def _unix_newlines(content: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in filter(None, content):
        text = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


class TextReader:
    """Reads a text file as documents, and cuts a huge one into pieces at safe places."""

    def __init__(self, file: Input, options: ReadOptions, find_cut: FindCut) -> None:
        self._file = file
        self._name = file.name
        self._find_cut = find_cut
        self._is_per_line = options.per_line
        self._skips_bad = options.skip_bad
        self._content = utf8_blocks(file, options, check=True)
        self._separator = b"\n" if options.per_line else to_utf8(options.separator or "")
        if not options.keep_newlines:
            self._content = _unix_newlines(self._content)
            self._separator = b"".join(_unix_newlines([self._separator]))
        self._line_end = b"\n" if options.per_line and options.keep_newlines else b""
        self._documents = 0  # how many have ended
        self._is_continuing = False  # whether the current document's start has been yielded

    def raw_blocks(self) -> Iterator[RawBlock]:
        pending: list[bytes] = []
        size = 0
        enough = blocks.BLOCK_SIZE * 3 // 4
        for block in self._content:
            pending.append(block)
            size += len(block)
            if size < enough:
                continue
            # The text is kept only in the list, so that each step frees the copy before it.
            pending = [b"".join(pending)]
            pending = [(yield from self._finished_documents(pending[0]))]
            if len(pending[0]) >= blocks.BLOCK_SIZE // 2:
                pending = [(yield from self._start_of_document(pending[0]))]
            # Doubling keeps the searches linear.
            size = len(pending[0])
            enough = max(blocks.BLOCK_SIZE * 3 // 4, min(2 * size, batch.MAX_DOCUMENT_SIZE + 1))
        rest = yield from self._finished_documents(b"".join(pending))
        if self._is_continuing or not self._separator or rest.strip():
            yield self._one_text(rest, ends_document=True)

    def _one_text(self, text: bytes | memoryview, ends_document: bool) -> RawBlock:
        starts_document = not self._is_continuing
        self._is_continuing = not ends_document
        strings = Strings(text, np.array([0, len(text)], np.int64))
        piece = self._batch_of(strings, lines=np.zeros(1, np.int64))
        piece.starts_document, piece.ends_document = starts_document, ends_document
        self._documents += ends_document
        return RawBlock.of(piece)

    def _batch_of(self, strings: Strings, lines: NDArray[np.int64]) -> TextBatch:
        """Returns the texts as a batch. `lines` count from the first line not yet consumed."""
        name = self._name
        first = self._documents + 1
        if self._is_per_line:
            records = lines + (self._file.lines + 1)
            return TextBatch(strings, Metadata(records), partial(self._place_of_line, records))
        place_of = numbered(f"{name}, document", first) if self._separator else lambda _: name
        return TextBatch(strings, Metadata(np.arange(first, first + len(lines))), place_of)

    def _place_of_line(self, lines: NDArray[np.int64], index: int) -> str:
        return self._file.place_of_line(int(lines[index]), self._skips_bad)

    def _finished_documents(self, text: bytes) -> Generator[RawBlock, None, bytes]:
        """Yields the documents that end in `text`, and returns what follows the last separator."""
        if not self._separator or (first_end := text.find(self._separator)) < 0:
            return text
        if self._is_continuing:
            yield self._one_text(text[:first_end] + self._line_end, ends_document=True)
            text = text[first_end + len(self._separator) :]
            self._file.lines += 1
        strings, lines, count, consumed = _native.split_documents(
            text, self._separator, self._line_end
        )
        yield RawBlock.of(self._batch_of(Strings(*strings), lines))
        self._documents += len(lines)
        self._file.lines += count
        return text[consumed:]

    def _start_of_document(self, text: bytes) -> Generator[RawBlock, None, bytes]:
        """Yields `text` up to its last safe cut, and returns the rest."""
        if cut := self._find_cut(memoryview(text)[: max(len(text) - len(self._separator), 0)]):
            yield self._one_text(memoryview(text)[:cut], ends_document=False)
        if len(text) - cut > batch.MAX_DOCUMENT_SIZE:
            raise ValueError(
                f"{self._name} has over 256 MiB of one document with no place where this "
                "encoding can cut it; divide it with `per_line=True` or `separator=`"
            )
        return text[cut:]


def as_records(raw_blocks: Iterable[RawBlock], options: ReadOptions) -> Iterator[RawBlock]:
    """Makes each whole text the record {"text": ...}, for `filters`, `keep` and `transform`."""
    pieces: list[bytes] = []
    for raw_block in raw_blocks:
        (texts,) = raw_block.parse(ReadStats())
        if not texts.is_whole_texts:
            pieces += texts.texts()
            if sum(map(len, pieces)) > batch.MAX_DOCUMENT_SIZE:
                raise ValueError(
                    f"{texts.place_of(0)} is over the limit of 256 MiB for a record; "
                    "divide it with `per_line=True` or `separator=`"
                )
            if not texts.ends_document:
                continue
            texts, pieces = replace(texts, strings=Strings.of([b"".join(pieces)])), []
        yield RawBlock(texts.size, partial(_records_of, texts, options))


def _records_of(texts: TextBatch, options: ReadOptions, stats: ReadStats) -> list[TextBatch]:
    records = RecordCollector(texts.place_of, options, stats)
    origins = texts.metadata.records.tolist()
    for index, text in enumerate(texts.texts()):
        records.add(index, {"text": text.decode()}, origin=origins[index])
    return records.batches()
