"""Scales each input's counts to the share that its weight gives it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from tokmill import _native
from tokmill._training.counting import Counts

# Counts are whole numbers, so one occurrence counts this much, and a share is right to 0.2%.
_UNIT = 256


class WeightedCounts(NamedTuple):
    """The counts of all inputs, scaled by their weights."""

    counts: Counts
    unit: int = 1  # what one occurrence counts for, in the input that is multiplied least


class Input(NamedTuple):
    """One weighted input: its name for messages, and a function that counts it."""

    name: str
    read: Callable[[], Counts]


def checked_weights(weights: Iterable[float], inputs: int) -> list[float]:
    if isinstance(weights, (str, bytes, dict, set, frozenset)):
        raise TypeError("`weights` must be a list of numbers, in the order of the inputs")
    given = list(map(float, weights))
    if len(given) != inputs:
        raise ValueError(f"there are {inputs} inputs but {len(given)} `weights`; give one for each")
    if not all(0 <= weight < math.inf for weight in given) or not any(given):
        raise ValueError("`weights` must be finite and not negative, and one must be above 0")
    return given


def apply_weights(inputs: Sequence[Input], weights: Sequence[float]) -> WeightedCounts:
    """Multiplies each input's counts, so that its share of all the bytes is that of its weight."""
    counted, sizes, densities = [], [], []
    for (name, read), weight in zip(inputs, weights, strict=True):
        if weight == 0:
            continue
        counted.append(read())
        sizes.append(counted[-1][0].total_bytes())
        if sizes[-1] == 0:
            raise ValueError(f"{name} has no text to take its share; give it the weight 0")
        densities.append(Fraction(weight) / sizes[-1])
    factors = [round(_UNIT * density / min(densities)) for density in densities]
    if sum(factor * size for factor, size in zip(factors, sizes, strict=True)) >= 2**62:
        raise ValueError("`weights` are so far apart that the counts would not fit 64 bits")

    totals = [_native.PieceTable() for _ in counted[0]]
    for tables, factor in zip(counted, factors, strict=True):
        for total, table in zip(totals, tables, strict=True):
            total.absorb(table, factor)
    return WeightedCounts(totals, _UNIT)
