"""Compiles a pattern to the native regex splitter, or to the slow path if that cannot run it."""

from __future__ import annotations

from collections.abc import Sequence

from tokmill import _native
from tokmill._native import Behavior, Regex
from tokmill._patterns import tree
from tokmill._patterns.parser import parse
from tokmill._patterns.tree import Node


class _NotNative(Exception):
    """The pattern has a construct that the native engine does not support."""


def compile_split(
    pattern: str,
    behavior: Behavior = Behavior.ISOLATED,
    invert: bool = False,
    byte_chars: Sequence[int] | None = None,
    space_as: str = " ",
) -> _native.PreTokenizer:
    """Returns the pre-tokenizer for a pattern.

    With `byte_chars`, the pattern sees each byte as one of those 256 characters. `space_as` is the
    character that it sees for each space.
    """
    root = parse(pattern)
    try:
        return _native.RegexSplit(to_native(root), behavior, invert, byte_chars, space_as=space_as)
    except (_NotNative, _native.PatternTooLarge):
        from tokmill._patterns.slow_path import slow_split

        return slow_split(root, behavior, invert, byte_chars, space_as)


def compile_finder(pattern: str) -> tuple[_native.RegexSplit, _native.CharSet]:
    """Returns a split that drops the matches, and every character that one could hold."""
    root, finder = parse(pattern), compile_split(pattern, Behavior.REMOVED)
    if tree.can_be_empty(root) or not isinstance(finder, _native.RegexSplit):
        raise ValueError(
            f"tokmill does not replace by the pattern {pattern!r}, which can match nothing, refers "
            "back, or looks far behind; use the tokenizers package for this one"
        )
    members = _native.CharSet([])
    for node in tree.walk(root):
        if isinstance(node, tree.Chars):
            members |= node.members
    return finder, members


def to_native(node: Node) -> Regex:
    match node:
        case tree.Chars():
            return Regex.one_of(node.members)
        case tree.Sequence():
            return Regex.sequence(list(map(to_native, node.items)))
        case tree.Choice():
            return Regex.choice(list(map(to_native, node.options)))
        case tree.Repeat():
            return Regex.repeat(to_native(node.item), node.least, node.most, node.greedy)
        case tree.Atomic():
            return Regex.atomic(to_native(node.item))
        case tree.Capture():
            return to_native(node.item)
        case tree.LookAround(behind=False):
            return Regex.look_ahead(to_native(node.item), node.negated)
        case tree.LookAround():
            return Regex.look_ahead(_look_behind(node.item), node.negated)
    raise _NotNative


def _look_behind(node: Node) -> Regex:
    """Returns the test that `node` ends here, if it takes at most one character."""
    match node:
        case tree.Chars():
            return Regex.look_behind(node.members, negated=False)
        case tree.Choice():
            return Regex.choice(list(map(_look_behind, node.options)))
        case tree.Capture():
            return _look_behind(node.item)
        case tree.LookAround():
            return to_native(node)
    raise _NotNative
