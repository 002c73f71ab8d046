"""A source's bytes as UTF-8, whatever charset they are in."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from tokmill import _native
from tokmill._base.arguments import to_utf8
from tokmill._corpus.archives import compression_of
from tokmill._corpus.batch import ReadStats
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source
from tokmill._corpus.streams import first_byte, peek, raw_blocks

_WIDE_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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
            f"{source.name} looks like UTF-16 without a BOM; give `charset='utf-16-{order}'`, "
            "or `charset='utf-8'` if it really holds NUL characters"
        )
    return None


def is_plain_utf8(source: Source, options: ReadOptions) -> bool:
    with open(source.path, "rb") as file:
        head = file.read(16)
    return not compression_of(head) and not _charset_of(head, source, options)


def undecodable(source: Source, offset: int, charset: str) -> str:
    return (
        f"{source.name} is not valid {charset} at byte offset {offset}. Name its encoding with "
        "`charset=` (such as gbk or cp1252), or use `errors='replace'`"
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
            raise ValueError(f"{source.name}: {error}; check `charset=`") from None


def utf8_blocks(
    source: Source, options: ReadOptions, stats: ReadStats, check: bool
) -> Iterator[bytes]:
    """Yields UTF-8 with no BOM. Without `check`, finding invalid bytes is left to the caller."""
    head, blocks = peek(raw_blocks(source, stats))
    charset = None if source.start else _charset_of(head, source, options)
    if charset or options.errors != "strict":
        blocks = _transcoded(filter(None, blocks), source, charset or "utf-8", options.errors)
    elif check:
        blocks = checked_utf8(blocks, source)
    head = next(blocks, b"")
    yield head if source.start else head.removeprefix(codecs.BOM_UTF8)
    del head
    yield from blocks
