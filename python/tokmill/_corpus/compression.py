"""Decompressing gzip, zstd, xz and bzip2, a bounded block at a time."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tokmill._base.optional import import_extra
from tokmill._corpus.batch import BATCH_SIZE

_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ\x00",
    "bzip2": rb"BZh[1-9]1AY&SY",
}


def compression_of(head: bytes) -> str | None:
    return next((name for name, magic in _SIGNATURES.items() if re.match(magic, head)), None)


def _decompressor(compression: str) -> Any:
    if compression == "zstd":
        zstandard = import_extra("zstandard", "data", "reading .zst files")
        return zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj()
    if compression == "gzip":
        import zlib

        return zlib.decompressobj(wbits=31)
    if compression == "xz":
        import lzma

        return lzma.LZMADecompressor()
    import bz2

    return bz2.BZ2Decompressor()


def _decompress(blocks: Iterable[bytes], compression: str) -> Iterator[bytes]:
    """Reads one frame after another, and refuses a last frame that does not end."""
    # zstandard cannot bound its output, so its input is kept small: 8 KB give at most 256 MB.
    step = 8 << 10 if compression in ("zstd", "gzip") else BATCH_SIZE
    frame = _decompressor(compression)
    for block in blocks:
        for at in range(0, len(block), step):
            data = block[at : at + step]
            while data := data.lstrip(b"\0") if frame.eof else data:  # frames may be padded
                if frame.eof:
                    frame = _decompressor(compression)
                if compression in ("zstd", "gzip"):
                    yield frame.decompress(data)
                else:
                    yield frame.decompress(data, BATCH_SIZE)
                    while not frame.eof and not frame.needs_input:
                        yield frame.decompress(b"", BATCH_SIZE)
                data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError("it ends in the middle")


def _regroup(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held: list[bytes] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= BATCH_SIZE:
            joined, held, size = b"".join(held), [], 0
            step = len(joined) if len(joined) < 2 * BATCH_SIZE else BATCH_SIZE
            yield from (joined[at : at + step] for at in range(0, len(joined), step))
    if size:
        yield b"".join(held)


def _errors_of(compression: str) -> tuple[type[Exception], ...]:
    _decompressor(compression)  # which imports the library
    names = {"zstandard": "ZstdError", "zlib": "error", "lzma": "LZMAError"}
    own = [getattr(sys.modules[name], names[name]) for name in names if name in sys.modules]
    return (EOFError, OSError, *own)


def decompressed(blocks: Iterable[bytes], compression: str, name: str) -> Iterator[bytes]:
    damage = _errors_of(compression)
    try:
        yield from _regroup(_decompress(blocks, compression))
    except damage as error:
        raise ValueError(
            f"{name} is truncated or damaged {compression} data ({error}); "
            "fetch or make the file again"
        ) from error
