"""How samples are dealt to a mixture's stores: down a tree of forks, as in csrc/rows/order.h."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

_WHOLE = 2**64


class Fork(NamedTuple):
    share: int  # of the left child, in 2^-64ths
    left: int
    right: int


def _share(part: Fraction, whole: Fraction) -> int:
    return min(math.ceil(part / whole * _WHOLE), _WHOLE - 1)


def even_forks(weights: Sequence[float]) -> list[Fork]:
    """Joins the lightest first, as Huffman does, so that many small stores take turns as one."""
    nodes = [(Fraction(weight), number) for number, weight in enumerate(weights)]
    heapq.heapify(nodes)
    forks: list[Fork] = []
    while len(nodes) > 1:
        (light, left), (heavy, right) = heapq.heappop(nodes), heapq.heappop(nodes)
        heapq.heappush(nodes, (light + heavy, len(weights) + len(forks)))
        forks.append(Fork(_share(light, light + heavy), left, right))
    return forks


def chained_forks(weights: Sequence[float]) -> list[Fork]:
    """The order of version 1 states: each store takes its share of what the earlier ones leave."""
    forks: list[Fork] = []
    total, rest = Fraction(weights[-1]), len(weights) - 1
    for number in reversed(range(len(weights) - 1)):
        total += Fraction(weights[number])
        forks.append(Fork(_share(Fraction(weights[number]), total), number, rest))
        rest = len(weights) + len(forks) - 1
    return forks


def dealt_to_each(forks: Sequence[Fork], samples: int) -> list[int]:
    """Returns how many of the first samples each store gets."""
    stores = len(forks) + 1
    counts = [0] * (stores + len(forks) - 1) + [samples]
    for number, (share, left, right) in reversed(list(enumerate(forks, stores))):
        counts[left] = counts[number] * share // _WHOLE
        counts[right] = counts[number] - counts[left]
    return counts[:stores]
