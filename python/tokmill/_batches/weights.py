"""A mixture's weights: how they change with the step, and how samples are assigned by them."""

from __future__ import annotations

import heapq
import math
import operator
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tokmill import _native
from tokmill._base.arguments import check_choice
from tokmill._base.checked_json import Json

_FIXED_POINT_ONE = 2**64

Weight = float | Mapping[int, float]  # for all steps, or from each of some steps on
_Points = tuple[tuple[int, float], ...]  # one store's steps and weights, in order


class TreeNode(NamedTuple):
    """A node of the binary tree that assigns samples to stores, as in csrc/rows/order.h."""

    share: int  # of the left child, in 2^-64ths
    left: int
    right: int
    head_start: int = 0  # what the left child is owed before sample 0, in 2^-64ths


def share_of(part: Fraction, whole: Fraction) -> int:
    return min(math.ceil(part / whole * _FIXED_POINT_ONE), _FIXED_POINT_ONE - 1)


def even_tree(weights: Sequence[float], owed: Sequence[float]) -> list[TreeNode]:
    """Builds the tree lightest first, as Huffman does, so that small stores take turns as one.

    `owed` is how many samples each store is behind its weights so far. Without that, a light store
    would never get one if the weights changed at every step.
    """
    nodes = [(Fraction(w), n, Fraction(owed[n])) for n, w in enumerate(weights)]
    heapq.heapify(nodes)
    tree: list[TreeNode] = []
    while len(nodes) > 1:
        light, left, left_owed = heapq.heappop(nodes)
        heavy, right, right_owed = heapq.heappop(nodes)
        weight, both_owed = light + heavy, left_owed + right_owed
        heapq.heappush(nodes, (weight, len(weights) + len(tree), both_owed))
        head_start = math.floor((left_owed - both_owed * light / weight) * _FIXED_POINT_ONE)
        head_start = min(max(head_start, 0), _FIXED_POINT_ONE - 1)
        tree.append(TreeNode(share_of(light, weight), left, right, head_start))
    return tree


def samples_per_store(tree: Sequence[TreeNode], samples: int) -> list[int]:
    """Returns how many of the first samples each store gets."""
    stores = len(tree) + 1
    counts = [0] * (stores + len(tree) - 1) + [samples]
    for number, node in reversed(list(enumerate(tree, stores))):
        counts[node.left] = (counts[number] * node.share + node.head_start) // _FIXED_POINT_ONE
        counts[node.right] = counts[number] - counts[node.left]
    return counts[:stores]


@dataclass(frozen=True)
class WeightSchedule:
    """Each store's weights at some steps, and what happens between those."""

    points: tuple[_Points, ...]  # by store
    between: str

    @classmethod
    def of(cls, weights: Sequence[Weight], between: str) -> WeightSchedule:
        check_choice(("step", "linear"), "between", between)
        schedule = cls(tuple(map(_points_of, weights)), str(between))
        for step in schedule._steps():
            if not any(schedule._weights_at(step)):
                where = f" at step {step}" if schedule.changes else ""
                raise ValueError(f"one of the weights must be above 0{where}")
        return schedule

    @classmethod
    def from_json(cls, saved: Any) -> WeightSchedule:
        """Reads what `to_json` gave. Anything else raises ValueError, TypeError or LookupError."""
        return cls.of([dict(points) for points in saved["weights"]], saved["between"])

    def to_json(self) -> Json:
        weights = [[list(point) for point in points] for points in self.points]
        return {"between": self.between, "weights": weights}

    @property
    def changes(self) -> bool:
        return any(len(points) > 1 for points in self.points)

    @property
    def peaks(self) -> tuple[float, ...]:
        return tuple(max(weight for _, weight in points) for points in self.points)

    def as_given(self) -> tuple[Weight, ...]:
        return tuple(dict(points) if len(points) > 1 else points[0][1] for points in self.points)

    def without_unused_stores(self) -> WeightSchedule:
        used = (points for points, peak in zip(self.points, self.peaks, strict=True) if peak > 0)
        return WeightSchedule(tuple(used), self.between)

    def _steps(self) -> list[int]:
        return sorted({0} | {step for points in self.points for step, _ in points})

    def _weights_at(self, step: int) -> list[Fraction]:
        weights = []
        for points in self.points:
            index = bisect_right(points, (step, math.inf))
            start, weight = points[index - 1][0], Fraction(points[index - 1][1])
            if self.between == "linear" and index < len(points):
                end, last = points[index]
                weight += (Fraction(last) - weight) * Fraction(step - start, end - start)
            weights.append(weight)
        return weights

    def stages(self) -> list[_native.WeightStage]:
        """Returns a stage, with integer weights, from each step that any store names."""
        steps = self._steps()
        stages = []
        weights = list(map(self._weights_at, steps))
        for index, (step, first) in enumerate(zip(steps, weights, strict=True)):
            is_sloped = self.between == "linear" and index + 1 < len(steps)
            last = weights[index + 1] if is_sloped else first
            scale = _native.ONE_SAMPLE / max(first + last)
            whole = ([math.ceil(weight * scale) for weight in each] for each in (first, last))
            stages.append(_native.WeightStage(step, *whole))
        return stages


def _whole_step(step: Any) -> int:
    """Takes a float such as 1e4 too."""
    return int(step) if isinstance(step, float) and step.is_integer() else operator.index(step)


def _points_of(weight: Weight) -> _Points:
    given = weight if isinstance(weight, Mapping) else {0: weight}
    try:
        points = sorted((_whole_step(step), float(value)) for step, value in given.items())
    except TypeError:
        raise TypeError(
            "a weight is a number, or a dict from whole steps to numbers, such as "
            f"{{0: 0.9, 8000: 0.5}}, and not {weight!r:.60}"
        ) from None
    if not points or points[0][0] != 0:
        raise ValueError(f"weights by step must begin at step 0, and {weight!r:.60} does not")
    if points[-1][0] > _native.MAX_SCHEDULED_STEP:
        raise ValueError(
            f"weights go by steps, up to {_native.MAX_SCHEDULED_STEP:,}, and not by tokens; "
            f"{points[-1][0]:,} is too many"
        )
    if not all(0 <= value < math.inf for _, value in points):
        raise ValueError("weights must be finite and not negative")
    return tuple(points)
