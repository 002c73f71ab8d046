"""Plain text: a document for each file, for each line, or between separators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tokmill._base.arguments import to_utf8
from tokmill._corpus.batch import BATCH_SIZE, MAX_DOCUMENT_SIZE, ReadStats, TextBatch, numbered
from tokmill._corpus.charsets import utf8_blocks
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source

# Returns the last place where UTF-8 text can be cut without changing its ids, or 0.
FindCut = Callable[[bytes], int]


def _unix_newlines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in filter(None, blocks):
        text = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def read_text(
    source: Source, options: ReadOptions, stats: ReadStats, find_cut: FindCut
) -> Iterator[TextBatch]:
    blocks = utf8_blocks(source, options, stats, check=True)
    separator = b"\n" if options.per_line else to_utf8(options.separator or "")
    if not options.keep_newlines:
        blocks, separator = _unix_newlines(blocks), b"".join(_unix_newlines([separator]))
    line_end = b"\n" if options.per_line and options.keep_newlines else b""

    def whole_file(_: int) -> str:
        return source.name

    pending = b""  # the start of a document, or what is left of one whose start has gone out
    continuing = False
    cut_at_size, documents = BATCH_SIZE, 0
    for block in blocks:
        pending += block
        if separator and separator in pending[-len(block) - len(separator) :]:
            *finished, pending = pending.split(separator)
            if continuing:
                yield TextBatch.of([finished.pop(0) + line_end], whole_file, starts_document=False)
            texts = [text + line_end for text in finished if text.strip()]
            yield TextBatch.of(texts, numbered(f"{source.name}, document", documents + 1))
            continuing, cut_at_size, documents = False, BATCH_SIZE, documents + len(texts)
        if len(pending) >= cut_at_size:
            if cut := find_cut(pending[: len(pending) - len(separator)]):
                flags = {"starts_document": not continuing, "ends_document": False}
                yield TextBatch.of([pending[:cut]], whole_file, **flags)
                pending, continuing = pending[cut:], True
            cut_at_size = max(BATCH_SIZE // 2, 2 * len(pending))  # so that searches stay linear
        if len(pending) > MAX_DOCUMENT_SIZE:
            raise ValueError(
                f"{source.name} has over 256 MiB of one document with no place where this "
                "encoding can cut it; divide it with `per_line=True` or `separator=`"
            )
    if continuing or not separator or pending.strip():
        yield TextBatch.of([pending], whole_file, starts_document=not continuing)
