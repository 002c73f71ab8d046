"""A parsed pattern. Flags, anchors and classes are spelled out, so equal trees mean the same."""

from __future__ import annotations

from collections.abc import Iterator

from tokmill._base.frozen import Frozen
from tokmill._native import CharSet


class Node(Frozen):
    @property
    def children(self) -> tuple[Node, ...]:
        return ()


class Chars(Node):
    members: CharSet


class Sequence(Node):
    items: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.items


class Choice(Node):
    options: tuple[Node, ...]  # the first that leads to a match wins

    @property
    def children(self) -> tuple[Node, ...]:
        return self.options


class Wrapper(Node):
    item: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.item,)


class Repeat(Wrapper):
    least: int
    most: int | None
    greedy: bool = True


class Atomic(Wrapper):
    """Its first match is never taken back."""


class LookAround(Wrapper):
    behind: bool
    negated: bool


class Capture(Wrapper):
    name: str = ""


class Verbatim(Node):
    """A rare construct, such as a back-reference, that only the `regex` module runs."""

    text: str


class VerbatimGroup(Wrapper):
    """Likewise for a group, such as a conditional."""

    opening: str


def walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.children


def can_be_empty(node: Node) -> bool:
    match node:
        case Chars():
            return False
        case Choice():
            return any(map(can_be_empty, node.options))
        case LookAround() | Repeat(least=0):
            return True
    return all(map(can_be_empty, node.children))


def may_be_only_a_test(node: Node) -> bool:
    """Oniguruma refuses to repeat such a node."""
    if isinstance(node, Choice):
        return any(map(may_be_only_a_test, node.options))
    return isinstance(node, LookAround)


def prefers_empty(node: Node) -> bool:
    """Returns whether it might match nothing where a worse choice would have matched something."""
    match node:
        case LookAround() | Atomic():
            return False
        case Choice() if any(map(can_be_empty, node.options[:-1])):
            return not all(isinstance(option, LookAround) for option in node.options)
        case Repeat(least=0, greedy=False):
            return True
    return can_be_empty(node) and any(map(prefers_empty, node.children))


def unrolled_size(node: Node) -> int:
    """Returns how many nodes there are with each repeat written out as often as it must match."""
    inside = sum(map(unrolled_size, node.children))
    return 1 + inside * (max(node.least, 1) if isinstance(node, Repeat) else 1)
