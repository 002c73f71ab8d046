"""From a list of sources to parts, which can be read independently."""

from __future__ import annotations

from tokmill._corpus.blocks import BLOCK_SIZE
from tokmill._corpus.charsets import charset_of
from tokmill._corpus.json_files import is_by_lines
from tokmill._corpus.kinds import HEAD_SIZE, compression_by_name
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import Source

PART_SIZE = 256 << 20
_USUAL_RATIO = 4  # of compression
_LANE_SIZE = 4 << 20
_FILE_COST = 16 << 10  # opening a file takes as long as encoding so many bytes


def _can_start_anywhere(source: Source, options: ReadOptions) -> bool:
    if source.is_compressed or not source.location.can_seek:
        return False
    if source.format == "jsonl" or (source.format == "text" and options.per_line):
        with source.location.open(sparsely=True) as file:
            start = file.read(BLOCK_SIZE)
        is_utf8 = charset_of(start[:HEAD_SIZE], source.name, options) is None
        return is_utf8 and (source.format == "text" or is_by_lines(start, options))
    return source.format == "parquet"


def plan_parts(sources: list[Source], options: ReadOptions, part_size: int) -> list[list[Source]]:
    """Groups small files and divides large ones. The plan depends on nothing but its arguments."""
    parts: list[list[Source]] = [[]]
    filled = 0
    for source in sources:
        is_divided = source.length > part_size and _can_start_anywhere(source, options)
        for stretch in source.divided(part_size) if is_divided else [source]:
            cost = stretch.length * (
                _USUAL_RATIO if compression_by_name(source.location.path) else 1
            )
            if parts[-1] and filled + cost > part_size:
                parts.append([])
                filled = 0
            parts[-1].append(stretch)
            filled += cost
    return parts


def plan_lanes(sources: list[Source]) -> list[list[Source]]:
    """Returns runs of sources for threads to read side by side. They change no result."""
    lanes: list[list[Source]] = []
    filled = _LANE_SIZE
    for source in sources:
        has_row_groups = source.format == "parquet" and source.is_read_in_place
        for stretch in source.divided(_LANE_SIZE) if has_row_groups else [source]:
            cost = _FILE_COST + stretch.length * (_USUAL_RATIO if source.is_compressed else 1)
            if filled + cost > _LANE_SIZE:
                lanes.append([])
                filled = 0
            lanes[-1].append(stretch)
            filled += cost
    return lanes
