"""Streams of bytes as blocks of bounded size, and decompressing them."""

from __future__ import annotations

import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from typing import IO, Any

from tokmill._corpus.file_formats import HEAD_SIZE

# Streams of bytes, as iterators of blocks and as file objects.

BLOCK_SIZE = 2 << 20  # about what one thread takes at a time


def blocks_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    while block := file.read(BLOCK_SIZE):
        yield block


def peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the first few kilobytes, and all the blocks."""
    first = next(blocks, b"")
    while len(first) < HEAD_SIZE and (more := next(blocks, None)) is not None:
        first += more
    return first[:HEAD_SIZE], chain(iter([first] if first else []), blocks)


class BlockFile(io.RawIOBase):
    """For a library that reads from a file."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest, self.position = filter(None, blocks), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        self.position += count
        return count


@contextmanager
def spooled(blocks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """For a format that is read from its end."""
    with tempfile.TemporaryFile() as file:
        file.writelines(blocks)
        file.seek(0)
        yield file


# Decompressing gzip, zstd, xz and bzip2, a bounded block at a time.

# Of input. What follows a frame's end is copied, so the steps start small in each frame.
_FIRST_STEP, _LAST_STEP = 4 << 10, 256 << 10

Decompress = Callable[[Iterable[bytes]], Iterator[bytes]]


class _InputFailed(Exception):
    """Carries a failure to read past the handler of damaged data."""


def _library(compression: str) -> tuple[Decompress, type[Exception]]:
    """Returns how to decompress, and the library's own error."""
    if compression == "gzip" and find_spec("isal"):
        isal = import_module("isal.igzip_lib")
        return partial(_frames, partial(isal.IgzipDecompressor, isal.DECOMP_GZIP)), isal.IsalError
    if compression == "gzip":
        return partial(_through, import_module("gzip").open), import_module("zlib").error
    if compression == "zstd":
        zstd = import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
        any_window = {zstd.DecompressionParameter.window_log_max: 31}  # as Reddit's dumps need
        return partial(_through, partial(zstd.open, options=any_window)), zstd.ZstdError
    if compression == "xz":
        lzma = import_module("lzma")
        return partial(_frames, lzma.LZMADecompressor), lzma.LZMAError
    return partial(_frames, import_module("bz2").BZ2Decompressor), OSError


def error_of(compression: str) -> type[Exception]:
    return _library(compression)[1]


def _through(open_file: Callable[[Any], Any], packed: Iterable[bytes]) -> Iterator[bytes]:
    file = BlockFile(packed)
    yield from blocks_of(open_file(io.BufferedReader(file)))
    if file.position == 0:
        raise EOFError("it is empty")


def _frames(new_frame: Callable[[], Any], packed: Iterable[bytes]) -> Iterator[bytes]:
    """`lzma.open` and `bz2.open` would take a damaged frame for the end, and say nothing."""
    frame, step = new_frame(), _FIRST_STEP
    for block in packed:
        at = 0
        while data := block[at : at + step]:
            at, step = at + step, min(2 * step, _LAST_STEP)
            while data := data.lstrip(b"\0") if frame.eof else data:  # frames may be padded
                if frame.eof:
                    frame, step = new_frame(), _FIRST_STEP
                yield frame.decompress(data, BLOCK_SIZE)
                while not frame.eof and not frame.needs_input:
                    yield frame.decompress(b"", BLOCK_SIZE)
                data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError("it ends in the middle")


def _guarded(packed: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from packed
    except OSError as error:
        raise _InputFailed(error) from None


def decompressed(packed: Iterable[bytes], compression: str, name: str) -> Iterator[bytes]:
    decompress, own_error = _library(compression)
    try:
        yield from filter(None, decompress(_guarded(packed)))
    except _InputFailed as failed:
        raise failed.args[0] from None
    except (EOFError, OSError, own_error) as error:
        raise ValueError(
            f"{name} is truncated or damaged {compression} data ({error}); "
            "fetch or make the file again"
        ) from error
