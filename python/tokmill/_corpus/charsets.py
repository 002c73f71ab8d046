"""Converts a file's bytes to UTF-8 from any charset, and reports invalid bytes."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterable, Iterator

from tokmill import _native
from tokmill._base.arguments import to_utf8
from tokmill._corpus import blocks, file_formats
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Input


def charset_of(head: bytes, name: str, options: ReadOptions) -> str | None:
    """Returns the charset to decode from, or None for UTF-8."""
    if options.charset is not None:
        return None if options.expects_utf8 else options.charset
    if charset := file_formats.charset_by_bom(head):
        return charset
    if file_formats.is_utf16_without_bom(head):  # such a file is valid UTF-8 too
        order = "le" if head[0] else "be"
        raise ValueError(
            f"{name} looks like UTF-16 without a BOM; give `charset='utf-16-{order}'`, "
            "or `charset='utf-8'` if it really holds NUL characters"
        )
    return None


def undecodable(file: Input, offset: int, charset: str) -> str:
    """Returns the message for an invalid byte.

    `offset` counts from the first byte that was read.
    """
    problem = f"{file.name} is not valid {charset} at byte offset {file.first_byte() + offset}"
    if file_formats.is_binary(file.head) and charset == "UTF-8":
        return f"{problem}. It looks like a binary file; leave it out with `exclude=`"
    return (
        f"{problem}. Name its encoding with `charset=` (such as gbk or cp1252), "
        "or use `errors='replace'`"
    )


def checked_utf8(unchecked: Iterable[bytes], file: Input) -> Iterator[bytes]:
    """Yields blocks that end between characters. Raises ValueError for invalid UTF-8."""
    unfinished, offset = b"", 0
    for block in unchecked:
        data = unfinished + block
        valid = _native.valid_utf8_prefix(data)
        offset, unfinished = offset + valid, data[valid:]
        if len(unfinished) >= 4:
            break
        yield data[:valid]
    if unfinished:
        raise ValueError(undecodable(file, offset, "UTF-8"))


def _transcoded(file: Input, charset: str, errors: str) -> Iterator[bytes]:
    raw = blocks.BlockFile(file.blocks)
    text = io.TextIOWrapper(raw, charset, errors, newline="")  # type: ignore[type-var]
    try:
        while block := text.read(blocks.BLOCK_SIZE):
            yield to_utf8(block)
    except UnicodeDecodeError as error:
        offset = raw.position - len(error.object) + error.start
        raise ValueError(undecodable(file, offset, charset)) from None
    except UnicodeError as error:
        raise ValueError(f"{file.name}: {error}; check `charset=`") from None


def utf8_blocks(file: Input, options: ReadOptions, check: bool) -> Iterator[bytes]:
    """Yields UTF-8 with no BOM. Without `check`, finding invalid bytes is left to the caller."""
    charset = None if file.start else charset_of(file.head, file.name, options)
    if charset or options.errors != "strict":
        found = _transcoded(file, charset or "utf-8", options.errors)
    else:
        found = checked_utf8(file.blocks, file) if check else file.blocks
    yield next(found, b"").removeprefix(b"" if file.start else codecs.BOM_UTF8)
    yield from found
