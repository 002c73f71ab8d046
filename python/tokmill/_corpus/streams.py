"""A source as blocks of bytes."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO

from tokmill._base.stored import refuse_lfs_pointer
from tokmill._corpus.archives import compression_of, decompressed
from tokmill._corpus.batch import BATCH_SIZE, ReadStats
from tokmill._corpus.sources import STDIN, Source


def _rest_of_line(file: IO[bytes]) -> Iterator[bytes]:
    """Reads on to the start of a line, unless the file is at one."""
    file.seek(-1, os.SEEK_CUR)
    block = file.read(1)
    while not block.endswith(b"\n") and (block := file.readline(BATCH_SIZE)):
        yield block


def first_byte(source: Source) -> int:
    """Returns where a source's first line starts, or a place past its end if none does."""
    if source.start == 0:
        return 0
    with open(source.path, "rb") as file:
        file.seek(source.start)
        for _ in _rest_of_line(file):
            if file.tell() >= source.start + source.length:
                break
        return file.tell()


def _blocks_in(file: IO[bytes], source: Source) -> Iterator[bytes]:
    left = sys.maxsize if source.end is None else source.end - file.seek(first_byte(source))
    # Asking for far more than a small file holds would cost an allocation of that size.
    most = min(BATCH_SIZE, source.size + 4096) if source.size else BATCH_SIZE
    while left > 0 and (block := file.read(min(most, left))):
        left -= len(block)
        yield block
        if left == 0:
            yield from _rest_of_line(file)


def _file_blocks(source: Source, stats: ReadStats) -> Iterator[bytes]:
    source.check_unchanged()
    with nullcontext(sys.stdin.buffer) if source.path == STDIN else open(source.path, "rb") as file:
        for block in _blocks_in(file, source):
            stats.bytes_read += len(block)
            yield block
    source.check_unchanged()


def peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the first block, and all the blocks."""
    head = next(blocks, b"")
    return head, chain(iter([head] if head else []), blocks)


def raw_blocks(source: Source, stats: ReadStats) -> Iterator[bytes]:
    """Yields the source's bytes, decompressed if its name or its first bytes call for that."""
    head, blocks = peek(_file_blocks(source, stats))
    refuse_lfs_pointer(head, source.name)
    compression = (None if source.start else compression_of(head)) or source.compression
    del head
    yield from blocks if compression is None else decompressed(blocks, compression, source.name)
