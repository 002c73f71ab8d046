"""Which rows make each global batch: a pure function of the settings and the step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json
from tokmill._batches import legacy
from tokmill._batches.rows import Rows, Shape
from tokmill._batches.weights import Fork, WeightSchedule, dealt_to_each, even_forks

ORDERS = {
    "random": _native.Order.RANDOM,
    "shuffled": _native.Order.SHUFFLED,
    "sequential": _native.Order.SEQUENTIAL,
    "epoch": _native.Order.SHUFFLED,
}
FINITE_ORDERS = ("sequential", "epoch")
ENDLESS = 2**62

# How a mixture's samples go to its stores. The last two are for earlier releases' states: "even"
# shuffles each global batch by its number from the origin, and "chained" does not shuffle it.
DEALINGS = ("carried", "even", "chained")


class StoreCursor(NamedTuple):
    """Where a store stands."""

    rows: int
    stream: int  # names its random numbers, which stay its own if it moves in a mixture
    taken: int = 0  # samples so far; in sequential order, within this pass
    owed: float = 0.0  # how many samples it is behind its weights so far
    stride: int = 0  # in tokens, if its rows have one
    earlier_sizes: tuple[int, ...] = ()  # in rows, if it grew during this epoch
    appended_at: tuple[int, ...] = ()  # its numbers of shards before each time that it grew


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
    places: tuple[StoreCursor, ...]  # at the origin
    origin: int = 0  # the step that takes sample 0: the last at which the stores were changed
    dealing: str = "carried"
    schedule: WeightSchedule | None = None  # if the weights change. `weights` are then their peaks

    def from_the_start(self, sets: Sequence[Rows], drop_last: bool | None = None) -> Order:
        places = tuple(
            StoreCursor(rows.count, stream, stride=rows.stride, appended_at=rows.appended_at)
            for stream, rows in enumerate(sets)
        )
        drop_last = self.drop_last if drop_last is None else bool(drop_last)
        return replace(self, drop_last=drop_last, places=places, origin=0, dealing="carried")

    def checked(self, rows: str) -> Order:
        """Refuses a pass that has no batch. `rows` is their name, for the message."""
        if self.is_finite and self.steps_for(self.rows) == 0:
            raise ValueError(
                f"there are only {self.rows} {rows}, too few for one batch of "
                f"{self.global_batch}; use a smaller batch or `drop_last=False`"
            )
        return self

    def continued(self, places: Sequence[StoreCursor], step: int) -> Order:
        if self.name == "sequential" and all(place.taken == place.rows for place in places):
            places = [place._replace(taken=0) for place in places]
        return replace(self, places=tuple(places), origin=step, dealing="carried")

    def carried_over(self, old: StoreCursor, fresh: StoreCursor, has_grown: bool) -> StoreCursor:
        """Returns a store's place among its present rows, which `fresh` describes."""
        place = fresh._replace(stream=old.stream, taken=old.taken, owed=old.owed)
        is_cut_alike = old.stride in (0, fresh.stride)
        if self.name == "random" or (old.rows == fresh.rows and is_cut_alike):
            return place._replace(earlier_sizes=old.earlier_sizes if is_cut_alike else ())
        epoch, done = (0, old.taken) if self.name == "sequential" else divmod(old.taken, old.rows)
        if has_grown and is_cut_alike and old.rows < fresh.rows:
            sizes = (*old.earlier_sizes, old.rows) if done else ()
            return place._replace(taken=epoch * fresh.rows + done, earlier_sizes=sizes)
        # The rows are others, so only the share of the epoch that is done can be kept.
        if old.stride and fresh.stride:
            done = done * old.stride // fresh.stride
        elif old.rows < ENDLESS // 4096:  # else a version 1 state did not count them
            done = done * fresh.rows // old.rows
        done = min(done, fresh.rows) if self.name == "sequential" else done
        return place._replace(taken=epoch * fresh.rows + done)

    def settings(self, sets: Sequence[Rows], shape: Shape) -> Json:
        """Returns all that decides which rows make each global batch."""
        return {
            "store": [rows.fingerprint() for rows in sets],
            "weights": list(self.weights),
            **({} if self.schedule is None else {"schedule": self.schedule.to_json()}),
            "order": self.name,
            **shape.settings(),
            "seed": self.seed,
            "global batch size": self.global_batch,
            "drop_last": self.drop_last,
        }

    @cached_property
    def is_finite(self) -> bool:
        return self.name in FINITE_ORDERS

    @cached_property
    def rows(self) -> int:
        return sum(place.rows for place in self.places)

    @cached_property
    def _forks(self) -> list[Fork]:
        if self.dealing == "chained":
            return legacy.chained_forks(self.weights)
        return even_forks(self.weights, [place.owed for place in self.places])

    @cached_property
    def _scheduled(self) -> _native.WeightSchedule | None:
        if self.schedule is None:
            return None
        owed = [round(place.owed * _native.ONE_SAMPLE) for place in self.places]
        owed = [max(-ENDLESS, min(each, ENDLESS)) for each in owed]
        return _native.WeightSchedule(self.schedule.stages(), self.origin, self.global_batch, owed)

    def native(self) -> _native.Schedule:
        is_mixed_evenly = len(self.places) > 1 and self.dealing != "chained"
        return _native.Schedule(
            sets=[_native.RowSet(p.rows, p.stream, p.taken, p.earlier_sizes) for p in self.places],
            forks=[_native.Fork(*fork) for fork in self._forks],
            order=ORDERS[self.name],
            seed=self.seed,
            group=self.global_batch if is_mixed_evenly else 1,
            first_group=self.origin if self.dealing == "carried" else 0,
            weights=self._scheduled,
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

    def whole_pass_at(self, step: int) -> int:
        """Returns the first step of this pass, or of the next if only its end is in this order."""
        _, steps, samples = self.pass_at(step)
        return steps.start if len(samples) == self.rows else steps.stop

    def samples_at(self, step: int) -> tuple[int, int]:
        """Returns the first sample of a global batch, and how many it has."""
        if not self.is_finite:
            return (step - self.origin) * self.global_batch, self.global_batch
        _, steps, samples = self.pass_at(step)
        first = samples.start + (step - steps.start) * self.global_batch
        return first, min(self.global_batch, samples.stop - first)

    def places_at(self, step: int) -> list[StoreCursor]:
        sample, _ = self.samples_at(step)
        if self._scheduled is not None:
            dealt, owed = self._scheduled.tally_after(step - self.origin)
            return [
                _after(place, more, due=more)._replace(owed=each / _native.ONE_SAMPLE)
                for place, more, each in zip(self.places, dealt, owed, strict=True)
            ]
        if self.name != "sequential":
            total, dealt = sum(self.weights), dealt_to_each(self._forks, sample)
            return [
                _after(place, more, due=sample * weight / total)
                for place, more, weight in zip(self.places, dealt, self.weights, strict=True)
            ]
        current, places = self.pass_at(step), []
        left = sample - current.samples.start
        for place in self.places:
            before = place.taken if current is self._first_pass else 0
            more = min(left, place.rows - before)
            places.append(place._replace(taken=before + more))
            left -= more
        return places


def _after(place: StoreCursor, samples: int, due: float) -> StoreCursor:
    taken = place.taken + samples
    is_same_epoch = taken // place.rows == place.taken // place.rows
    sizes = place.earlier_sizes if is_same_epoch else ()
    return place._replace(taken=taken, owed=place.owed + due - samples, earlier_sizes=sizes)
