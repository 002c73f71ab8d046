"""Which rows make each global batch: a pure function of the settings and the step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._batches.dealing import Fork, chained_forks, dealt_to_each, even_forks

ORDERS = {
    "random": _native.Order.RANDOM,
    "shuffled": _native.Order.SHUFFLED,
    "sequential": _native.Order.SEQUENTIAL,
    "epoch": _native.Order.SHUFFLED,
}
FINITE_ORDERS = ("sequential", "epoch")
ENDLESS = 2**62


class Place(NamedTuple):
    """Where a store stands."""

    rows: int
    stream: int  # names its random numbers, which stay its own if it moves in a mixture
    taken: int = 0  # samples so far; in sequential order, within this pass


class Pass(NamedTuple):
    number: int
    steps: range
    samples: range


@dataclass(frozen=True)
class Order:
    name: str
    seed: int
    global_batch: int
    drop_last: bool
    weights: tuple[float, ...]
    places: tuple[Place, ...]  # at the origin
    origin: int = 0  # the step that takes sample 0: the last at which the stores were changed
    is_chained: bool = False  # dealt as in version 1 states

    @cached_property
    def is_finite(self) -> bool:
        return self.name in FINITE_ORDERS

    @cached_property
    def rows(self) -> int:
        return sum(place.rows for place in self.places)

    @cached_property
    def _forks(self) -> list[Fork]:
        return (chained_forks if self.is_chained else even_forks)(self.weights)

    def native(self) -> _native.Schedule:
        is_mixed_evenly = len(self.places) > 1 and not self.is_chained
        return _native.Schedule(
            sets=[_native.RowSet(*place) for place in self.places],
            forks=[_native.Fork(*fork) for fork in self._forks],
            order=ORDERS[self.name],
            seed=self.seed,
            group=self.global_batch if is_mixed_evenly else 1,
        )

    def steps_for(self, rows: int) -> int:
        whole, rest = divmod(rows, self.global_batch)
        return whole + 1 if rest > 0 and not self.drop_last else whole

    @cached_property
    def _first_pass(self) -> Pass:
        """This is what was left of a pass at the origin."""
        if not self.is_finite:
            return Pass(0, range(self.origin, ENDLESS), range(2 * ENDLESS - 1))
        number, done = divmod(sum(place.taken for place in self.places), self.rows)
        steps = self.steps_for(self.rows - done)
        return Pass(number, range(self.origin, self.origin + steps), range(self.rows - done))

    def pass_at(self, step: int) -> Pass:
        first = self._first_pass
        if step < first.steps.stop:
            return first
        whole_passes = (step - first.steps.stop) // self.steps_for(self.rows)
        return self.later_pass(first.number + 1 + whole_passes)

    def later_pass(self, number: int) -> Pass:
        first, steps = self._first_pass, self.steps_for(self.rows)
        step = first.steps.stop + (number - first.number - 1) * steps
        sample = first.samples.stop + (number - first.number - 1) * self.rows
        return Pass(number, range(step, step + steps), range(sample, sample + self.rows))

    def samples_at(self, step: int) -> tuple[int, int]:
        """Returns the first sample of a global batch, and how many it has."""
        if not self.is_finite:
            return (step - self.origin) * self.global_batch, self.global_batch
        _, steps, samples = self.pass_at(step)
        first = samples.start + (step - steps.start) * self.global_batch
        return first, min(self.global_batch, samples.stop - first)

    def places_at(self, step: int) -> list[Place]:
        sample, _ = self.samples_at(step)
        if self.name != "sequential":
            dealt = zip(self.places, dealt_to_each(self._forks, sample), strict=True)
            return [place._replace(taken=place.taken + more) for place, more in dealt]
        current, places = self.pass_at(step), []
        left = sample - current.samples.start
        for place in self.places:
            before = place.taken if current is self._first_pass else 0
            more = min(left, place.rows - before)
            places.append(place._replace(taken=before + more))
            left -= more
        return places
