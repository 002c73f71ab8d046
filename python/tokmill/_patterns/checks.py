"""Checks for patterns in tiktoken's syntax that parse, but would drop text or split differently."""

from __future__ import annotations

import operator
from functools import reduce

from tokmill import _native
from tokmill._native import Behavior, CharSet
from tokmill._patterns import tree
from tokmill._patterns.engine import compile_split
from tokmill._patterns.parser import parse
from tokmill._patterns.properties import ANYTHING, NOTHING
from tokmill._patterns.tree import Node


def repeats_empty_match(pattern: str) -> bool:
    """Returns whether it repeats a group that may match nothing where it could match text.

    tokmill ends the repeat there, as Perl and tokenizers do. tiktoken may go on.
    """
    repeats = (node for node in tree.walk(parse(pattern)) if isinstance(node, tree.Repeat))
    return any(repeat.most is None and tree.prefers_empty(repeat.item) for repeat in repeats)


def check_no_empty_repeats(pattern: str) -> None:
    if repeats_empty_match(pattern):
        raise ValueError(
            "the split pattern repeats a group that can match nothing, and tokmill does not "
            "reproduce what tiktoken does then; make the group take a character, as (?:a+|b)* "
            "does in place of (?:a*|b)*"
        )


def matches_all_text(pattern: str) -> bool:
    """Returns whether the pattern's matches provably cover every text."""
    if _sure_starts(parse(pattern)) == ANYTHING:
        return True
    keeping = compile_split(pattern, Behavior.REMOVED, invert=True)
    isolating = compile_split(pattern)
    if isinstance(keeping, _native.RegexSplit) and isinstance(isolating, _native.RegexSplit):
        return keeping.splits_like(isolating)
    return False


def _sure_starts(node: Node) -> CharSet:
    """Returns characters at which the node takes some text, whatever is around them."""
    match node:
        case tree.Chars():
            return node.members
        case tree.Choice():
            return reduce(operator.or_, map(_sure_starts, node.options))
        case tree.Capture() | tree.Repeat(least=1):
            return _sure_starts(node.item)
    return NOTHING


def dropped_from(sample: str, pattern: str) -> list[str]:
    """Returns the sample's characters that the pattern's matches leave out, once or more."""
    pipeline = _native.Pipeline([], [compile_split(pattern, Behavior.REMOVED, invert=True)])
    pieces = pipeline.pieces(sample, _native.AddedTokens([]))
    kept = b"".join(piece for piece in pieces if isinstance(piece, bytes)).decode()
    return [char for char in sample if kept.count(char) < sample.count(char)]
