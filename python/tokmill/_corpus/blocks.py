"""Byte streams as blocks of bounded size, and their decompression from gzip, zstd, xz or bzip2."""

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

BLOCK_SIZE = 2 << 20  # about what one thread takes at a time

# How many compressed bytes a decompressor gets at once. It copies whatever follows the end of a
# frame, so the steps start small in each frame.
_FIRST_STEP, _LAST_STEP = 4 << 10, 256 << 10

Decompress = Callable[[Iterable[bytes]], Iterator[bytes]]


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
    """A read-only file over an iterator of blocks, for libraries that need a file."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")
        self.position = 0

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
    """Copies the blocks to a temporary file, for a format that must seek."""
    with tempfile.TemporaryFile() as file:
        file.writelines(blocks)
        file.seek(0)
        yield file


# Decompression.


class _InputFailed(Exception):
    """Wraps an OSError from reading the input, so that it is not reported as damaged data."""


def _library(compression: str) -> tuple[Decompress, type[Exception]]:
    """Returns how to decompress, and the library's own error."""
    if compression == "gzip" and find_spec("isal"):
        isal = import_module("isal.igzip_lib")
        return partial(
            _decompress_frames, partial(isal.IgzipDecompressor, isal.DECOMP_GZIP)
        ), isal.IsalError
    if compression == "gzip":
        return partial(_decompress_as_file, import_module("gzip").open), import_module("zlib").error
    if compression == "zstd":
        zstd = import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
        any_window = {zstd.DecompressionParameter.window_log_max: 31}  # as Reddit's dumps need
        return partial(_decompress_as_file, partial(zstd.open, options=any_window)), zstd.ZstdError
    if compression == "xz":
        lzma = import_module("lzma")
        return partial(_decompress_frames, lzma.LZMADecompressor), lzma.LZMAError
    return partial(_decompress_frames, import_module("bz2").BZ2Decompressor), OSError


def error_of(compression: str) -> type[Exception]:
    return _library(compression)[1]


def _decompress_as_file(
    open_file: Callable[[Any], Any], compressed: Iterable[bytes]
) -> Iterator[bytes]:
    file = BlockFile(compressed)
    yield from blocks_of(open_file(io.BufferedReader(file)))
    if file.position == 0:
        raise EOFError("it is empty")


def _decompress_frames(
    new_frame: Callable[[], Any], compressed: Iterable[bytes]
) -> Iterator[bytes]:
    """Decompresses concatenated frames.

    `lzma.open` and `bz2.open` are not used, since they silently take a damaged frame for the end.
    """
    frame, step = new_frame(), _FIRST_STEP
    for block in compressed:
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


def _wrapping_input_errors(compressed: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from compressed
    except OSError as error:
        raise _InputFailed(error) from None


def decompressed(compressed: Iterable[bytes], compression: str, name: str) -> Iterator[bytes]:
    decompress, own_error = _library(compression)
    try:
        yield from filter(None, decompress(_wrapping_input_errors(compressed)))
    except _InputFailed as failed:
        raise failed.args[0] from None
    except (EOFError, OSError, own_error) as error:
        raise ValueError(
            f"{name} is truncated or damaged {compression} data ({error}); "
            "fetch or make the file again"
        ) from error
