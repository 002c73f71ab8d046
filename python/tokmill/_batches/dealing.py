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
    head_start: int = 0  # what the left child is owed before sample 0, in 2^-64ths


def share_of(part: Fraction, whole: Fraction) -> int:
    return min(math.ceil(part / whole * _WHOLE), _WHOLE - 1)


def even_forks(weights: Sequence[float], owed: Sequence[float]) -> list[Fork]:
    """Joins the lightest first, as Huffman does, so that many small stores take turns as one.

    `owed` is how many samples each store is behind its weights so far. Without that, a light store
    would never get one if the weights changed at every step.
    """
    nodes = [(Fraction(w), n, Fraction(owed[n])) for n, w in enumerate(weights)]
    heapq.heapify(nodes)
    forks: list[Fork] = []
    while len(nodes) > 1:
        light, left, left_owed = heapq.heappop(nodes)
        heavy, right, right_owed = heapq.heappop(nodes)
        weight, both_owed = light + heavy, left_owed + right_owed
        heapq.heappush(nodes, (weight, len(weights) + len(forks), both_owed))
        head_start = math.floor((left_owed - both_owed * light / weight) * _WHOLE)
        head_start = min(max(head_start, 0), _WHOLE - 1)
        forks.append(Fork(share_of(light, weight), left, right, head_start))
    return forks


def dealt_to_each(forks: Sequence[Fork], samples: int) -> list[int]:
    """Returns how many of the first samples each store gets."""
    stores = len(forks) + 1
    counts = [0] * (stores + len(forks) - 1) + [samples]
    for number, fork in reversed(list(enumerate(forks, stores))):
        counts[fork.left] = (counts[number] * fork.share + fork.head_start) // _WHOLE
        counts[fork.right] = counts[number] - counts[fork.left]
    return counts[:stores]
