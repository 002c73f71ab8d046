"""Splitting with the `regex` module, for rare constructs that the native engine cannot run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import regex

from tokmill import _native
from tokmill._native import Behavior
from tokmill._patterns import tree
from tokmill._patterns.printing import to_regex_module
from tokmill._patterns.tree import Node

# `regex` writes out repeats and keeps every range of each copy, at some 100 bytes for each.
_MAX_UNROLLED_RANGES = 3_000_000


def _unrolled_ranges(node: Node) -> int:
    if isinstance(node, tree.Chars):
        return len(node.members)
    copies = 1
    if isinstance(node, tree.Repeat):
        copies = node.least if node.most == node.least else node.least + 1
    return 1 + copies * sum(map(_unrolled_ranges, node.children))


def slow_split(
    root: Node,
    behavior: Behavior,
    invert: bool,
    byte_chars: Sequence[int] | None,
    space_as: str = " ",
) -> _native.PythonSplit:
    if _unrolled_ranges(root) > _MAX_UNROLLED_RANGES:
        raise ValueError(
            f"the split pattern is over the limit of {_MAX_UNROLLED_RANGES:,} character ranges, "
            "with its repeats written out; use smaller counts"
        )
    try:
        # V1 has nested classes. tiktoken never folds one character to several, hence -f.
        compiled = regex.compile("(?-f)" + to_regex_module(root), regex.V1)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        reason = re.sub(r" at position \d+", "", str(error))  # not a position in the original
        raise ValueError(f"the split pattern is not valid: {reason}") from None
    keeps_only_matches = behavior == Behavior.REMOVED and invert

    def find_spans(piece: str) -> list[int]:
        text = piece.replace(" ", space_as) if byte_chars is None else piece.translate(byte_chars)
        if keeps_only_matches:
            return [edge for match in compiled.finditer(text) for edge in match.span()]
        return _join(_matches_and_gaps(compiled, text), behavior, invert)

    return _native.PythonSplit(find_spans, over_bytes=byte_chars is not None)


def _matches_and_gaps(compiled: regex.Pattern[str], text: str) -> Iterator[tuple[int, int, bool]]:
    """Yields the matches and the gaps, as tokenizers finds them, and whether each is a match."""
    done, last_end, at = 0, None, 0
    while at <= len(text) and (match := compiled.search(text, at)):
        start, end = match.span()
        at = end if end > start else end + 1
        if start == end == last_end:
            continue
        if start > done:
            yield done, start, False
        yield start, end, True
        done = last_end = end
    if done < len(text):
        yield done, len(text), False


def _join(spans: Iterator[tuple[int, int, bool]], behavior: Behavior, invert: bool) -> list[int]:
    joined_pairs = {
        Behavior.CONTIGUOUS: [(True, True), (False, False)],
        Behavior.MERGED_WITH_PREVIOUS: [(False, True)],
        Behavior.MERGED_WITH_NEXT: [(True, False)],
    }.get(behavior, [])
    edges: list[int] = []
    previous = None
    for start, end, matches in spans:
        is_delimiter = matches != invert
        if (previous, is_delimiter) in joined_pairs:
            edges[-1] = end
        elif not (is_delimiter and behavior == Behavior.REMOVED):
            edges += [start, end]
        previous = is_delimiter
    return edges
