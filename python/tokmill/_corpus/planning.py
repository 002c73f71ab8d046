"""From a list of sources to parts, which can be read independently."""

from __future__ import annotations

from dataclasses import replace

from tokmill._corpus.charsets import is_plain_utf8
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source

PART_SIZE = 256 << 20


def _can_start_anywhere(source: Source, options: ReadOptions) -> bool:
    if source.compression:
        return False
    by_line = source.format == "jsonl" or (source.format == "text" and options.per_line)
    return source.format == "parquet" or (by_line and is_plain_utf8(source, options))


def plan_parts(sources: list[Source], options: ReadOptions, part_size: int) -> list[list[Source]]:
    """Groups small files and divides large ones. The plan depends on nothing but its arguments."""
    parts: list[list[Source]] = [[]]
    filled = 0
    for source in sources:
        size, ranges = source.size or 0, [source]
        if size > part_size and _can_start_anywhere(source, options):
            starts = range(0, size, part_size)
            ranges = [replace(source, start=at, end=min(at + part_size, size)) for at in starts]
        for stretch in ranges:
            cost = stretch.length * (4 if source.compression else 1)  # a usual ratio
            if parts[-1] and filled + cost > part_size:
                parts.append([])
                filled = 0
            parts[-1].append(stretch)
            filled += cost
    return parts
