"""Order: which rows make each global batch, as a pure function of the settings and the step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json
from tokmill._batches import legacy
from tokmill._batches.rows import Rows, Shape
from tokmill._batches.weights import TreeNode, WeightSchedule, even_tree, samples_per_store

ORDERS = {
    "random": _native.Order.RANDOM,
    "shuffled": _native.Order.SHUFFLED,
    "sequential": _native.Order.SEQUENTIAL,
    "epoch": _native.Order.SHUFFLED,
}
FINITE_ORDERS = ("sequential", "epoch")
ENDLESS = 2**62

# How a mixture's samples are assigned to its stores; a state saves this as "dealing". The last two
# are for earlier releases' states: "even" shuffles each global batch by its number from
# `start_step`, and "chained" does not shuffle it.
ASSIGNMENTS = ("carried", "even", "chained")


class StoreCursor(NamedTuple):
    """How far a loader has read in one store."""

    rows: int
    stream: int  # selects its random numbers, which stay the same if it moves in a mixture
    taken: int = 0  # samples so far; in sequential order, within this pass
    owed: float = 0.0  # how many samples it is behind its weights so far
    stride: int = 0  # in tokens, if its rows have one
    earlier_sizes: tuple[int, ...] = ()  # in rows, if it grew during this epoch
    appended_at: tuple[int, ...] = ()  # its numbers of shards before each time that it grew


class Pass(NamedTuple):
    """One epoch of a finite order. An endless order has a single pass."""

    number: int
    steps: range
    samples: range


@dataclass(frozen=True)
class Order:
    """The sequence of rows that a loader reads, from `start_step` on."""

    name: str
    seed: int
    global_batch: int
    drop_last: bool
    weights: tuple[float, ...]
    cursors: tuple[StoreCursor, ...]  # each store's cursor at `start_step`
    start_step: int = 0  # the step that takes sample 0: the last at which the stores were changed
    assignment: str = "carried"
    schedule: WeightSchedule | None = None  # if the weights change; `weights` has their peaks

    def from_the_start(self, store_rows: Sequence[Rows], drop_last: bool | None = None) -> Order:
        """Returns this order over the given stores, from step 0 with nothing taken."""
        cursors = tuple(
            StoreCursor(rows.count, stream, stride=rows.stride, appended_at=rows.appended_at)
            for stream, rows in enumerate(store_rows)
        )
        drop_last = self.drop_last if drop_last is None else bool(drop_last)
        return replace(
            self, drop_last=drop_last, cursors=cursors, start_step=0, assignment="carried"
        )

    def checked(self, noun: str) -> Order:
        """Returns self, or raises if a pass has no batch. The message calls the rows `noun`."""
        if self.is_finite and self.steps_for(self.rows) == 0:
            raise ValueError(
                f"there are only {self.rows} {noun}, too few for one batch of "
                f"{self.global_batch}; use a smaller batch or `drop_last=False`"
            )
        return self

    def continued(self, cursors: Sequence[StoreCursor], step: int) -> Order:
        """Returns this order starting at `step`, with the stores at these cursors."""
        if self.name == "sequential" and all(cursor.taken == cursor.rows for cursor in cursors):
            cursors = [cursor._replace(taken=0) for cursor in cursors]
        return replace(self, cursors=tuple(cursors), start_step=step, assignment="carried")

    def carry_over(self, old: StoreCursor, fresh: StoreCursor, has_grown: bool) -> StoreCursor:
        """Translates a store's old cursor to its present rows, which `fresh` describes."""
        cursor = fresh._replace(stream=old.stream, taken=old.taken, owed=old.owed)
        has_same_stride = old.stride in (0, fresh.stride)
        if self.name == "random" or (old.rows == fresh.rows and has_same_stride):
            return cursor._replace(earlier_sizes=old.earlier_sizes if has_same_stride else ())
        epoch, done = (0, old.taken) if self.name == "sequential" else divmod(old.taken, old.rows)
        if has_grown and has_same_stride and old.rows < fresh.rows:
            sizes = (*old.earlier_sizes, old.rows) if done else ()
            return cursor._replace(taken=epoch * fresh.rows + done, earlier_sizes=sizes)
        # The rows have changed, so only the fraction of the epoch that is done can be kept.
        if old.stride and fresh.stride:
            done = done * old.stride // fresh.stride
        elif old.rows < ENDLESS // 4096:  # else a version 1 state did not count them
            done = done * fresh.rows // old.rows
        done = min(done, fresh.rows) if self.name == "sequential" else done
        return cursor._replace(taken=epoch * fresh.rows + done)

    def settings(self, store_rows: Sequence[Rows], shape: Shape) -> Json:
        """Returns all that decides which rows make each global batch."""
        return {
            "store": [rows.fingerprint() for rows in store_rows],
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
        return sum(cursor.rows for cursor in self.cursors)

    @cached_property
    def _tree(self) -> list[TreeNode]:
        if self.assignment == "chained":
            return legacy.chained_tree(self.weights)
        return even_tree(self.weights, [cursor.owed for cursor in self.cursors])

    @cached_property
    def _native_schedule(self) -> _native.WeightSchedule | None:
        if self.schedule is None:
            return None
        owed = [round(cursor.owed * _native.ONE_SAMPLE) for cursor in self.cursors]
        owed = [max(-ENDLESS, min(each, ENDLESS)) for each in owed]
        return _native.WeightSchedule(
            self.schedule.stages(), self.start_step, self.global_batch, owed
        )

    def picker(self) -> _native.RowPicker:
        is_mixed_evenly = len(self.cursors) > 1 and self.assignment != "chained"
        return _native.RowPicker(
            stores=[
                _native.StoreRows(c.rows, c.stream, c.taken, c.earlier_sizes) for c in self.cursors
            ],
            nodes=[_native.TreeNode(*node) for node in self._tree],
            order=ORDERS[self.name],
            seed=self.seed,
            batch_size=self.global_batch if is_mixed_evenly else 1,
            first_step=self.start_step if self.assignment == "carried" else 0,
            weights=self._native_schedule,
        )

    def steps_for(self, rows: int) -> int:
        whole, rest = divmod(rows, self.global_batch)
        return whole + 1 if rest > 0 and not self.drop_last else whole

    @cached_property
    def _first_pass(self) -> Pass:
        """The part of a pass that remained at `start_step`."""
        if not self.is_finite:
            return Pass(0, range(self.start_step, ENDLESS), range(2 * ENDLESS - 1))
        number, done = divmod(sum(cursor.taken for cursor in self.cursors), self.rows)
        steps = self.steps_for(self.rows - done)
        end_step = self.start_step + steps
        return Pass(number, range(self.start_step, end_step), range(self.rows - done))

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
        """Returns this pass's first step, or the next's if this one began before `start_step`."""
        _, steps, samples = self.pass_at(step)
        return steps.start if len(samples) == self.rows else steps.stop

    def samples_at(self, step: int) -> tuple[int, int]:
        """Returns the first sample of a global batch, and how many it has."""
        if not self.is_finite:
            return (step - self.start_step) * self.global_batch, self.global_batch
        _, steps, samples = self.pass_at(step)
        first = samples.start + (step - steps.start) * self.global_batch
        return first, min(self.global_batch, samples.stop - first)

    def cursors_at(self, step: int) -> list[StoreCursor]:
        """Returns each store's cursor at a step."""
        sample, _ = self.samples_at(step)
        if self._native_schedule is not None:
            assigned, owed = self._native_schedule.tally_after(step - self.start_step)
            return [
                _advanced(cursor, added, due=added)._replace(owed=each / _native.ONE_SAMPLE)
                for cursor, added, each in zip(self.cursors, assigned, owed, strict=True)
            ]
        if self.name != "sequential":
            total = sum(self.weights)
            assigned = samples_per_store(self._tree, sample)
            return [
                _advanced(cursor, added, due=sample * weight / total)
                for cursor, added, weight in zip(self.cursors, assigned, self.weights, strict=True)
            ]
        current = self.pass_at(step)
        cursors = []
        remaining = sample - current.samples.start
        for cursor in self.cursors:
            before = cursor.taken if current is self._first_pass else 0
            added = min(remaining, cursor.rows - before)
            cursors.append(cursor._replace(taken=before + added))
            remaining -= added
        return cursors


def _advanced(cursor: StoreCursor, samples: int, due: float) -> StoreCursor:
    """Returns the cursor after `samples` more, when the store's weight entitled it to `due`."""
    taken = cursor.taken + samples
    is_same_epoch = taken // cursor.rows == cursor.taken // cursor.rows
    sizes = cursor.earlier_sizes if is_same_epoch else ()
    return cursor._replace(taken=taken, owed=cursor.owed + due - samples, earlier_sizes=sizes)
