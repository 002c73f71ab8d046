"""A loader's copies in DataLoader's workers: which batches each makes, and what they all share.

Workers advance copies and read ahead, so the loader cannot know how far the training loop has come.
It can know that they have begun a pass, and that they have finished it. The loader writes its
position to shared memory, and each worker writes its progress to a separate slot there, so no lock
is needed.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.sharedctypes import RawValue
from typing import Any, NamedTuple
from weakref import WeakSet

from tokmill._batches.cursor import Cursor

MAX_WORKERS = 512

STOPPED_MIDWAY = (
    "DataLoader's workers were stopped midway, and they read ahead, so the loader cannot know "
    "which batch is next. Keep one iterator for the whole run, or first call "
    "loader.load_state_dict(loader.state_dict(batches_consumed=k)) with the k batches taken. "
    'To evaluate, use `order="sequential"`, which starts again each time'
)


def worker_info() -> Any:
    """Returns torch's description of this DataLoader worker, or None outside one."""
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


@dataclass
class WorkerSchedule:
    """Which batches of a pass a worker makes. DataLoader takes one from each worker in turn.

    A step has one turn, or one for each rank if batches go to the ranks after the workers.
    """

    pass_end: int  # the step after the last. In a worker, the cursor may have left the pass
    turn: int = 0  # counted from the cursor's step

    @classmethod
    def starting_at(cls, cursor: Cursor) -> WorkerSchedule:
        return cls(cursor.order.pass_at(cursor.step).steps.stop)

    @classmethod
    def saved_in(cls, state: Mapping[str, Any], cursor: Cursor) -> WorkerSchedule:
        end, turn = state.get("pass_end"), state.get("turn")
        return cls(end, turn) if type(end) is type(turn) is int else cls.starting_at(cursor)

    def state(self, batches_ahead: int) -> dict[str, int]:
        """Returns the keys to save. Rewinding each worker by a turn rewinds the whole stream."""
        return {"pass_end": self.pass_end, "turn": self.turn - batches_ahead}

    def is_over(self, cursor: Cursor, turns: int, worker: int) -> bool:
        return cursor.step + (self.turn + worker) // turns >= self.pass_end

    def take(
        self, cursor: Cursor, ranks_by_turn: Sequence[range], worker: int, workers: int
    ) -> Iterator[tuple[int, range]]:
        """Yields each step with the ranks to serve.

        The cursor moves before each yield, so that a state saved then is past that step.
        """
        turns = len(ranks_by_turn)
        while not self.is_over(cursor, turns, worker):
            steps_ahead, worker_turn = divmod(self.turn + worker, turns)
            step = cursor.step + steps_ahead
            steps_done, self.turn = divmod(self.turn + workers, turns)
            cursor.step = min(cursor.step + steps_done, self.pass_end)
            yield step, ranks_by_turn[worker_turn]
        cursor.step, self.turn = self.pass_end, 0


class Progress(NamedTuple):
    """How far the workers came in their latest pass."""

    step: int  # its end if it is finished, or else where they began it
    is_finished: bool


class _Slot(ctypes.Structure):
    """One worker's progress, in shared memory."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("publish_count", "step", "is_finished"))


class _Shared(ctypes.Structure):
    """The memory that a loader shares with its workers."""

    _fields_ = (
        # The loader writes these.
        ("publish_count", ctypes.c_int64),  # how often its position was published
        ("order", ctypes.c_int64),  # how often its order changed
        ("step", ctypes.c_int64),
        ("is_resuming", ctypes.c_bool),  # a state was just loaded
        # The workers write these.
        ("has_rewound", ctypes.c_bool),
        ("slots", _Slot * MAX_WORKERS),
    )


class WorkerTracker:
    """Shares a loader's position with its workers, and their progress with the loader."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._order, self._publish_count = 0, 1  # as far as this copy knows
        self._owner = os.getpid()
        self.shared = RawValue(_Shared, self._publish_count)
        _TRACKERS.add(self)

    def handle(self) -> tuple[Any, ...]:
        """Returns what a copy in a spawned process passes to `attach`."""
        self.claim()
        return self._owner, self._order, self.shared

    def attach(self, handle: tuple[Any, ...]) -> None:
        self._owner, self._order, self.shared = handle

    # In the main process.

    def claim(self) -> None:
        """Gives a copy in another process, such as a rank's, separate memory for its workers."""
        if self._owner != os.getpid() and worker_info() is None:
            step, is_resuming = self._cursor.step, self.shared.is_resuming
            self._owner = os.getpid()
            self.shared = RawValue(_Shared, 1, self._order, step, is_resuming)

    def publish_position(self, is_resuming: bool, has_new_order: bool = False) -> None:
        """Makes new workers start from the cursor, whatever earlier ones did."""
        self.claim()
        self._order += has_new_order
        shared = self.shared
        shared.order = self._order
        shared.step = self._cursor.step
        shared.is_resuming = is_resuming
        shared.publish_count += 1

    def progress(self) -> Progress | None:
        """Returns the workers' progress, or None if none began since `publish_position`."""
        self.claim()
        shared = self.shared
        if shared.slots[0].publish_count != shared.publish_count:
            return None
        begun = [slot for slot in shared.slots if slot.publish_count == shared.publish_count]
        if unfinished := [slot.step for slot in begun if not slot.is_finished]:
            return Progress(max(unfinished), False)
        return Progress(max(slot.step for slot in begun), True)

    # In a worker.

    def go_to_next_pass(self, worker: Any) -> None:
        """Moves the cursor to where this iteration begins. Each worker comes to the same step."""
        shared, cursor = self.shared, self._cursor
        if shared.order != self._order:
            raise RuntimeError(
                "the loader's order has changed since these persistent workers began; "
                "make the DataLoader again"
            )
        if worker.num_workers > MAX_WORKERS:
            raise ValueError(f"a loader can have at most {MAX_WORKERS} workers")
        slot = shared.slots[worker.id]
        has_begun = slot.publish_count == shared.publish_count
        cursor.step = step = slot.step if has_begun else shared.step
        is_stopped = has_begun and not slot.is_finished
        if cursor.order.name == "sequential" and (has_begun or not shared.is_resuming):
            cursor.step = cursor.order.whole_pass_at(step)
            if is_stopped or cursor.step != step:
                shared.has_rewound = True
        elif is_stopped:
            raise RuntimeError(STOPPED_MIDWAY)

    def record_start(self, worker: Any) -> None:
        self._publish_count = self.shared.publish_count
        self._record(worker, Progress(self._cursor.step, False))

    def record_end(self, worker: Any, pass_end: int) -> None:
        self._record(worker, Progress(pass_end, True))

    def _record(self, worker: Any, progress: Progress) -> None:
        """Writes a worker's slot. Worker 0 also fills those that a larger DataLoader would use."""
        absent = range(worker.num_workers, MAX_WORKERS) if worker.id == 0 else ()
        slot = _Slot(self._publish_count, *progress)
        for number in (*absent, worker.id):
            self.shared.slots[number] = slot


_TRACKERS: WeakSet[WorkerTracker] = WeakSet()


def _claim_all() -> None:
    for workers in list(_TRACKERS):
        workers.claim()


if sys.platform != "win32":
    os.register_at_fork(before=_claim_all)
