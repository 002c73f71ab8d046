"""A source as blocks of bytes: decompressed, and then as UTF-8."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO, Any

from tokmill import _native
from tokmill._arguments import to_utf8
from tokmill._corpus.batch import BATCH_SIZE, Tally
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import STDIN, Source
from tokmill._optional import import_extra

_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ\x00",
    "bzip2": rb"BZh[1-9]1AY&SY",
}
_WIDE_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _compression_of(head: bytes) -> str | None:
    return next((name for name, magic in _SIGNATURES.items() if re.match(magic, head)), None)


def _charset_of(head: bytes, source: Source, options: ReadOptions) -> str | None:
    """Returns the charset to decode from, or None for UTF-8."""
    if not options.expects_utf8:
        return options.charset
    if options.charset is not None:
        return None
    if charset := next((name for bom, name in _WIDE_BOMS.items() if head.startswith(bom)), None):
        return charset
    if re.match(rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}", head):  # such a file is valid UTF-8 too
        order = "le" if head[0] else "be"
        raise ValueError(
            f"{source.name} looks like UTF-16 without a BOM; give --charset utf-16-{order}, "
            "or --charset utf-8 if it really holds NUL characters"
        )
    return None


def is_plain_utf8(source: Source, options: ReadOptions) -> bool:
    with open(source.path, "rb") as file:
        head = file.read(16)
    return not _compression_of(head) and not _charset_of(head, source, options)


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


def _file_blocks(source: Source, tally: Tally) -> Iterator[bytes]:
    source.check_unchanged()
    with nullcontext(sys.stdin.buffer) if source.path == STDIN else open(source.path, "rb") as file:
        for block in _blocks_in(file, source):
            tally.bytes_read += len(block)
            yield block
    source.check_unchanged()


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


def peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the first block, and all the blocks."""
    head = next(blocks, b"")
    return head, chain(iter([head] if head else []), blocks)


def raw_blocks(source: Source, tally: Tally) -> Iterator[bytes]:
    head, blocks = peek(_file_blocks(source, tally))
    compression = (
        source.compression if source.start else _compression_of(head) or source.compression
    )
    del head
    if compression is None:
        yield from blocks
        return
    damage = _errors_of(compression)
    try:
        yield from _regroup(_decompress(blocks, compression))
    except damage as error:
        raise ValueError(
            f"{source.name} is truncated or damaged {compression} data ({error}); "
            "fetch or make the file again"
        ) from error


def _errors_of(compression: str) -> tuple[type[Exception], ...]:
    _decompressor(compression)  # which imports the library
    names = {"zstandard": "ZstdError", "zlib": "error", "lzma": "LZMAError"}
    own = [
        getattr(sys.modules[name], error) for name, error in names.items() if name in sys.modules
    ]
    return (EOFError, OSError, *own)


def undecodable(source: Source, offset: int, charset: str) -> str:
    return (
        f"{source.name} is not valid {charset} at byte offset {offset}. Name its encoding with "
        "--charset (such as gbk or cp1252), or use --errors replace"
    )


def checked_utf8(blocks: Iterable[bytes], source: Source) -> Iterator[bytes]:
    unfinished, offset = b"", 0
    for block in blocks:
        data = unfinished + block
        valid = _native.valid_utf8_prefix(data)
        offset, unfinished = offset + valid, data[valid:]
        if len(unfinished) >= 4:
            break
        yield data[:valid]
    if unfinished:
        raise ValueError(undecodable(source, first_byte(source) + offset, "UTF-8"))


def _transcoded(
    blocks: Iterable[bytes], source: Source, charset: str, errors: str
) -> Iterator[bytes]:
    decoder, consumed = codecs.getincrementaldecoder(charset)(errors), 0
    for block in chain(blocks, [b""]):
        consumed += len(block)
        try:
            yield to_utf8(decoder.decode(block, final=not block))
        except UnicodeDecodeError as error:
            offset = consumed - len(error.object) + error.start
            raise ValueError(undecodable(source, offset, charset)) from None
        except UnicodeError as error:
            raise ValueError(f"{source.name}: {error}; check --charset") from None


def utf8_blocks(source: Source, options: ReadOptions, tally: Tally, check: bool) -> Iterator[bytes]:
    """Yields UTF-8 with no BOM. Without `check`, finding invalid bytes is left to the caller."""
    head, blocks = peek(raw_blocks(source, tally))
    charset = None if source.start else _charset_of(head, source, options)
    if charset or options.errors != "strict":
        blocks = _transcoded(filter(None, blocks), source, charset or "utf-8", options.errors)
    elif check:
        blocks = checked_utf8(blocks, source)
    head = next(blocks, b"")
    yield head if source.start else head.removeprefix(codecs.BOM_UTF8)
    del head
    yield from blocks
