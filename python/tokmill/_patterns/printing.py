"""Prints a tree as a pattern that needs no flags and no Unicode tables."""

from __future__ import annotations

from collections.abc import Callable

from tokmill._native import CharSet
from tokmill._patterns import tree
from tokmill._patterns.properties import ANYTHING, NOTHING, between
from tokmill._patterns.tree import Node

_SURROGATES = between(0xD800, 0xDFFF)
_ASCII = between(0, 0x7F)


def _ranges(members: CharSet, escape: str) -> str:
    def char(code: int) -> str:
        is_plain = chr(code).isalnum() or (code >= 0x80 and chr(code).isprintable())
        return chr(code) if is_plain else escape % code

    flips = members.flips()
    return "".join(
        char(first) if first + 1 == end else f"{char(first)}-{char(end - 1)}"
        for first, end in zip(flips[::2], flips[1::2], strict=True)
    )


def _portable_class(members: CharSet) -> str:
    """Returns a class for both engines. Neither can name a surrogate, so such a set is negated."""
    negated = 0xDC80 in members
    listed = (~members if negated else members) & ~_SURROGATES
    if listed == NOTHING:
        return r"[\s\S]" if negated else r"[^\s\S]"
    ranges = _ranges(listed, r"\x{%x}")
    return f"[^{ranges}]" if negated else f"[{ranges}]"


def _regex_module_class(members: CharSet) -> str:
    if members in (NOTHING, ANYTHING):
        return _portable_class(members)
    if len(members) < 16 or members & _ASCII == NOTHING:
        return "[" + _ranges(members, r"\U%08x") + "]"
    # `regex` tries ranges one by one, so ASCII is kept from the long list.
    few, many = (_ranges(members & half, r"\U%08x") for half in (_ASCII, ~_ASCII))
    return rf"[{few}[[^\x00-\x7f]&&[{many}]]]" if many else f"[{few}]"


def _print(node: Node, print_class: Callable[[CharSet], str]) -> str:
    def bare(inner: Node) -> str:
        return _print(inner, print_class)

    def grouped(inner: Node) -> str:
        needs_group = isinstance(inner, (tree.Choice, tree.Sequence, tree.Repeat))
        return f"(?:{bare(inner)})" if needs_group else bare(inner)

    match node:
        case tree.Chars():
            return print_class(node.members)
        case tree.Sequence():
            return "".join(
                grouped(item) if isinstance(item, tree.Choice) else bare(item)
                for item in node.items
            )
        case tree.Choice():
            return "|".join(map(bare, node.options))
        case tree.Repeat():
            most = "" if node.most is None else node.most
            item = grouped(node.item)
            if tree.may_be_a_look_around(node.item):
                item = f"(?:{item}a{{0}})"
            return f"{item}{{{node.least},{most}}}" + ("" if node.greedy else "?")
        case tree.Atomic():
            return f"(?>{bare(node.item)})"
        case tree.LookAround():
            kind = ("<" if node.behind else "") + ("!" if node.negated else "=")
            return f"(?{kind}{bare(node.item)})"
        case tree.Capture():
            return f"(?<{node.name}>{bare(node.item)})" if node.name else f"({bare(node.item)})"
        case tree.VerbatimGroup():
            return f"({node.opening}{bare(node.item)})"
    assert isinstance(node, tree.Verbatim)
    return node.text


def to_portable(root: Node) -> str:
    """Returns a pattern that tiktoken and tokenizers read alike."""
    return _print(root, _portable_class)


def to_regex_module(root: Node) -> str:
    return _print(root, _regex_module_class).replace(r"\k<", r"\g<")
