"""Which tokens tokenizers keeps of a text or a pair, and how it lays out those that overflow."""

from __future__ import annotations

from tokmill._transformers.rare import Rare

Window = tuple[int, int]


def kept_lengths(lengths: list[int], room: int, strategy: str) -> list[int]:
    excess = sum(lengths) - room
    if excess <= 0:
        return lengths
    if strategy != "longest_first":
        which = 0 if strategy == "only_first" else 1
        if which >= len(lengths) or lengths[which] <= excess:
            raise Rare
        return [length - excess if text == which else length for text, length in enumerate(lengths)]
    if len(lengths) == 1:
        return [room]
    # The shorter has up to half, rounded down. Of equals, the first counts as the shorter.
    shorter = min(*lengths, room // 2)
    return [shorter, room - shorter] if lengths[0] <= lengths[1] else [room - shorter, shorter]


def windows(length: int, size: int, stride: int, from_end: bool, overflows: bool) -> list[Window]:
    """The first is the one that is kept. Each of the others repeats `stride` tokens."""
    if size >= length:
        return [(0, length)]
    if stride >= size:
        raise Rare
    starts = range(0, length - stride, size - stride) if overflows else [0]
    ranges = [(start, min(start + size, length)) for start in starts]
    return [(length - end, length - start) for start, end in ranges] if from_end else ranges


def combinations(first: int, second: int = 1) -> list[tuple[int, int]]:
    """Returns the order in which the windows of a pair's two texts are put together."""
    with_later_firsts = [(i, j) for i in range(1, first) for j in range(second)]
    return [(0, 0), *with_later_firsts, *((0, j) for j in range(1, second))]
