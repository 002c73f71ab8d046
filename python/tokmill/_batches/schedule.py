"""A mixture's weights, where they change with the step."""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tokmill import _native
from tokmill._base.arguments import one_of
from tokmill._base.stored import Json

Weight = float | Mapping[int, float]  # for all steps, or from each of some steps on
Points = tuple[tuple[int, float], ...]  # one store's steps and weights, in order


@dataclass(frozen=True)
class WeightSchedule:
    """Each store's weights at some steps, and what happens between those."""

    points: tuple[Points, ...]  # by store
    between: str

    @classmethod
    def of(cls, weights: Sequence[Weight], between: str) -> WeightSchedule:
        one_of(("step", "linear"), "between", between)
        schedule = cls(tuple(map(_points_of, weights)), str(between))
        for step in schedule._steps():
            if not any(schedule._weights_at(step)):
                where = f" at step {step}" if schedule.changes else ""
                raise ValueError(f"one of the weights must be above 0{where}")
        return schedule

    @classmethod
    def from_json(cls, saved: Any) -> WeightSchedule:
        """Raises ValueError, TypeError or LookupError for what `to_json` never gave."""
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
        """A stage begins at each step that any store names. Its weights become whole numbers."""
        steps, stages = self._steps(), []
        weights = list(map(self._weights_at, steps))
        for index, (step, first) in enumerate(zip(steps, weights, strict=True)):
            is_sloped = self.between == "linear" and index + 1 < len(steps)
            last = weights[index + 1] if is_sloped else first
            scale = _native.ONE_SAMPLE / max(first + last)
            whole = ([math.ceil(weight * scale) for weight in each] for each in (first, last))
            stages.append(_native.WeightStage(step, *whole))
        return stages


def _points_of(weight: Weight) -> Points:
    given = weight if isinstance(weight, Mapping) else {0: weight}
    try:
        points = sorted((operator.index(step), float(value)) for step, value in given.items())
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
