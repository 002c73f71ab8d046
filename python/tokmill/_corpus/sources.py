"""`Source`, a file or a byte range to read, and `Input`, the contents that a reader is given."""

from __future__ import annotations

import hashlib
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO

from tokmill._base.caching import cached_property
from tokmill._corpus import blocks, file_formats
from tokmill._corpus.blocks import spooled
from tokmill._corpus.locations import Location
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import ReadStats

# A source longer than this is read in blocks of twice the size. That halves Python's overhead, and
# the threads still finish close together.
_LONG_SOURCE = 128 << 20


class Replay:
    """Buffers a pipe's start, so that it can be inspected any number of times before it is read."""

    def __init__(self) -> None:
        self._rest: Iterator[bytes] | None = None
        self._seen = tempfile.SpooledTemporaryFile(8 * blocks.BLOCK_SIZE)  # noqa: SIM115
        weakref.finalize(self, self._seen.close)
        self.is_recording = False

    def blocks(self, from_the_start: Iterator[bytes]) -> Iterator[bytes]:
        self._rest = self._rest or from_the_start
        self._seen.seek(0)
        yield from blocks.blocks_of(self._seen)
        for block in self._rest:  # `yield from` would close the pipe along with this generator.
            if self.is_recording:
                self._seen.write(block)
            yield block


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or the records of one that start within a range of its bytes."""

    location: Location
    format: str
    is_compressed: bool = False
    is_named: bool = True  # by the user, and not found in a folder or by a glob
    is_among_texts: bool = False  # where a JSON file may be one more of them
    digest: str = ""  # a hash of its size and of a few samples of it
    is_plain: bool = False  # a local file that starts as UTF-8 text with nothing to change
    label: str = ""  # its name in a store. Only a source that has one is hashed
    key: str = ""  # identifies its file within a run
    start: int = 0
    end: int | None = None
    replay: Replay | None = field(default=None, compare=False)  # for a pipe

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def length(self) -> int:
        return (self.end or self.location.size or 0) - self.start

    @property
    def is_read_in_place(self) -> bool:
        """Whether a reader can seek in the file itself, and so needs no temporary copy."""
        return self.location.can_seek and not self.is_compressed

    @property
    def is_opened_by_its_reader(self) -> bool:
        """Whether its reader opens the file itself, and takes no stream of blocks."""
        return self.is_read_in_place and self.format in (*file_formats.TABLES, "zip")

    @contextmanager
    def replayable(self) -> Iterator[None]:
        """What is read within this block can be read again, even from a pipe."""
        replay = self.replay or Replay()
        replay.is_recording = True
        try:
            yield
        finally:
            replay.is_recording = False

    def divided(self, size: int) -> list[Source]:
        """Divides the source into byte ranges of at most `size` bytes."""
        end = self.start + self.length
        starts = range(self.start, end, size)
        return [replace(self, start=at, end=min(at + size, end)) for at in starts] or [self]

    def first_byte(self) -> int:
        """Returns where the first line starts, or a place past the end if none does."""
        if self.start == 0:
            return 0
        with self.location.open(sparsely=True) as file:
            file.seek(self.start - 1)
            while (line := file.readline(blocks.BLOCK_SIZE)) and not line.endswith(b"\n"):
                if file.tell() >= self.start + self.length:
                    break
            return file.tell()

    def lines_before(self) -> int:
        lines, left = 0, self.first_byte()
        if left:
            with self.location.open() as file:
                while block := file.read(min(left, blocks.BLOCK_SIZE)):
                    lines, left = lines + block.count(b"\n"), left - len(block)
        return lines

    def read(self, stats: ReadStats) -> Iterator[bytes]:
        for block in self._blocks() if self.replay is None else self.replay.blocks(self._blocks()):
            stats.bytes_read += len(block)
            yield block

    def _blocks(self) -> Iterator[bytes]:
        self.location.check_unchanged()
        with self.location.open() as file:
            yield from self._blocks_in(file)
        self.location.check_unchanged()

    def _blocks_in(self, file: IO[bytes]) -> Iterator[bytes]:
        left = sys.maxsize if self.end is None else self.end - file.seek(self.first_byte())
        # Asking for far more than a small file holds would cost an allocation of that size.
        most = min(blocks.BLOCK_SIZE, (self.location.size or blocks.BLOCK_SIZE) + 4096)
        if self.length > _LONG_SOURCE:
            most *= 2
        block = b"\n"
        while left > 0 and (block := file.read(min(most, left))):
            left -= len(block)
            yield block
        while left == 0 and block[-1:] != b"\n" and (block := file.readline(blocks.BLOCK_SIZE)):
            yield block


def describe(location: Location, options: ReadOptions, is_named: bool) -> tuple[Source, bytes]:
    """Returns a source and its first bytes. A pipe is not looked into."""
    head, digest = _sample(location) if location.size is not None else (b"", "")
    is_local = location.storage_options is None
    name = location.path if is_local else location.name
    is_compressed = bool(
        file_formats.compression_by_name(name) or file_formats.compression_of(head)
    )
    format = format_of(name, head, options)
    is_text_file = format == "text" and is_local and bool(digest) and not is_compressed
    is_plain = is_text_file and file_formats.is_plain(head) and options.field is None
    source = Source(
        location,
        format,
        is_compressed=is_compressed,
        is_named=is_named,
        is_among_texts=not is_named,
        digest=digest,
        is_plain=is_plain,
        replay=Replay() if location.size is None else None,
    )
    return source, head


def format_of(name: str, head: bytes, options: ReadOptions, may_be_archive: bool = True) -> str:
    """Returns a file's format, from `options.format`, its name and its start.

    A `format=` of records or text applies to an archive's members too. An archive format does not.
    """
    container = file_formats.container_of(head, name)
    by_name = file_formats.format_by_name(name)
    if container in file_formats.ARCHIVES:
        return container
    is_for_others = options.format in file_formats.ARCHIVES and not may_be_archive
    if options.format is not None and not is_for_others and by_name not in file_formats.ARCHIVES:
        return options.format
    if container or by_name != "text":
        return container or by_name
    if file_formats.is_part_of_a_csv(head, name):
        return "csv"
    by_content = file_formats.json_by_content(head, name)
    # Only "json" can still turn out to be text, and so it is never divided into parts.
    return "json" if by_content and options.divides_text else by_content or "text"


def _sample(location: Location) -> tuple[bytes, str]:
    with location.open(sparsely=True) as file:
        return sampled_digest(file, location.size or 0, location.can_seek)


def sampled_digest(file: IO[bytes], size: int, can_seek: bool) -> tuple[bytes, str]:
    """Returns a file's start, and the hash of its size and three samples that old stores record."""
    head = file.read(file_formats.HEAD_SIZE)
    digest = hashlib.sha256(b"%d %s" % (size, head))
    if size > file_formats.HEAD_SIZE and can_seek:
        for start in (size // 2, size - file_formats.HEAD_SIZE):
            file.seek(start)
            digest.update(file.read(file_formats.HEAD_SIZE))
    return head, digest.hexdigest()[:32]


def is_binary(name: str, head: bytes, options: ReadOptions) -> bool:
    """Whether to skip a file as binary. A damaged file of records is not skipped, but raises."""
    if not file_formats.is_binary(head):
        return False
    is_known = file_formats.container_of(head, name) or file_formats.compression_of(head)
    is_compressed = file_formats.compression_by_name(name)
    is_text_by_name = file_formats.format_by_name(name) == "text" and not is_compressed
    return is_text_by_name and not is_known and not options.allows_nul


def total_size(sources: Iterable[Source]) -> int | None:
    """Returns the sources' size in bytes, or None if one of them has no known size."""
    sizes = [None if source.location.size is None else source.length for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


@dataclass
class Input:
    """One file's contents, unpacked and decompressed, as a reader is given them."""

    name: str
    format: str
    head: bytes
    blocks: Iterator[bytes]  # from the start, head and all
    source: Source | None = None  # set if the blocks are the source's own bytes, unchanged
    lines: int = 0  # how many line ends a reader of lines has passed

    @property
    def start(self) -> int:
        return self.source.start if self.source else 0

    def first_byte(self) -> int:
        return self.source.first_byte() if self.source else 0

    @cached_property
    def _lines_before(self) -> int:
        return self.source.lines_before() if self.source else 0

    def place_of_line(self, line: int, is_one_of_many: bool) -> str:
        """Names a line for an error. `line` counts from where reading began.

        Counting the earlier lines reads the file again, so that is not done if `is_one_of_many`.
        """
        if is_one_of_many and self.start:
            return f"{self.name}, line {line} after byte {self.start}"
        return f"{self.name}, line {self._lines_before + line}"

    @property
    def in_place(self) -> Source | None:
        return self.source if self.source and self.source.is_read_in_place else None

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        if self.in_place is None:
            with spooled(self.blocks) as file:
                yield file
            return
        location = self.in_place.location
        location.check_unchanged()
        try:
            with location.open() as file:
                yield file
        except Exception:
            location.check_unchanged()  # A changed file may be the true cause.
            raise
        location.check_unchanged()
