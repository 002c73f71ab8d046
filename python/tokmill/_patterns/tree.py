"""The syntax tree of a pattern. Flags, anchors and classes are expanded, so equal trees agree."""

from __future__ import annotations

from collections.abc import Iterator

from tokmill._base.frozen import Frozen
from tokmill._native import CharSet


class Node(Frozen):
    """A node of a pattern's syntax tree."""

    @property
    def children(self) -> tuple[Node, ...]:
        return ()


class Chars(Node):
    """Matches one character of a set."""

    members: CharSet


class Sequence(Node):
    """Matches its items one after another."""

    items: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.items


class Choice(Node):
    """An alternation."""

    options: tuple[Node, ...]  # the first that leads to a match wins

    @property
    def children(self) -> tuple[Node, ...]:
        return self.options


class Wrapper(Node):
    """A node with exactly one child."""

    item: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.item,)


class Repeat(Wrapper):
    """A quantifier. `most` is None if there is no upper bound."""

    least: int
    most: int | None
    greedy: bool = True


class Atomic(Wrapper):
    """An atomic group, whose first match is never backtracked into."""


class LookAround(Wrapper):
    """A look-ahead or a look-behind."""

    behind: bool
    negated: bool


class Capture(Wrapper):
    """A capturing group."""

    name: str = ""


class Verbatim(Node):
    """A rare construct, such as a back-reference, that only the `regex` module runs."""

    text: str


class VerbatimGroup(Wrapper):
    """A rare kind of group, such as a conditional, that only the `regex` module runs."""

    opening: str


def walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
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


def may_be_a_look_around(node: Node) -> bool:
    """Returns whether the node may be just a look-around, which Oniguruma refuses to repeat."""
    if isinstance(node, Choice):
        return any(map(may_be_a_look_around, node.options))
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
