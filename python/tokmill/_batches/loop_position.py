"""LoopPosition: the training loop's step, which is the cursor's unless something reads ahead."""

from __future__ import annotations

from tokmill._base.arguments import checked_int
from tokmill._batches.cursor import Cursor
from tokmill._batches.workers import STOPPED_MIDWAY, WorkerTracker

_STATEFUL_ADVICE = "or use torchdata's StatefulDataLoader, and save its state"


class LoopPosition:
    """Tracks the training loop in the main process, and moves the cursor between iterations."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.workers = WorkerTracker(cursor)
        self.loop_step: int | None = None  # set only while accelerate reads ahead
        self.loaded_step = 0
        self._counted_from: int | None = 0  # the step that `batches_consumed` is added to

    @property
    def is_just_loaded(self) -> bool:
        return bool(self.workers.shared.is_resuming)

    def record_load(self, has_new_order: bool) -> None:
        self.loaded_step = self._counted_from = self._cursor.step
        self.loop_step = None
        self.workers.publish_position(is_resuming=True, has_new_order=has_new_order)
        self.workers.shared.has_rewound = False

    def go_to_loop(self) -> bool:
        """Moves the cursor to the training loop's step. Returns False if that is not known."""
        cursor, progress = self._cursor, self.workers.progress()
        if self.loop_step is not None:
            cursor.step = self.loop_step
            self.loop_step = None
        elif progress is None:
            return True
        else:
            cursor.step = progress.step
            if not progress.is_finished:
                return False
        self.workers.publish_position(is_resuming=False)
        return True

    def go_to_start(self, is_resuming: bool) -> None:
        """Moves the cursor to where a new iteration begins. `is_resuming` is for workers."""
        cursor = self._cursor
        is_known = self.go_to_loop()
        if cursor.order.name != "sequential":
            if not is_known:
                raise RuntimeError(STOPPED_MIDWAY)
        elif not (is_known and self.is_just_loaded):
            self._jump_to(cursor.order.whole_pass_at(cursor.step), is_known)
        self.workers.publish_position(is_resuming)

    def skip_to_pass(self, number: int) -> None:
        order = self._cursor.order
        is_known = self.go_to_loop()
        if order.is_finite and number > order.pass_at(self._cursor.step).number:
            self._jump_to(order.later_pass(number).steps.start, is_known)
            self.workers.publish_position(is_resuming=False)

    def go_back_to_first_step(self) -> None:
        self._cursor.step = max(self.loaded_step, self._cursor.order.start_step)
        self.record_load(has_new_order=False)

    def _jump_to(self, step: int, is_from_known_step: bool) -> None:
        if self._counted_from is not None and is_from_known_step:
            self._counted_from += step - self._cursor.step
        else:
            self._counted_from = None
        self._cursor.step = step

    def step_after(self, batches_consumed: int) -> int:
        """Returns the loop's step, given how many batches it has taken since the last load."""
        self.workers.claim()
        if self._counted_from is None or self.workers.shared.has_rewound:
            raise RuntimeError(
                "DataLoader's workers left a pass unfinished, so a count of batches does not "
                f"say where the loop is; finish each pass, {_STATEFUL_ADVICE}"
            )
        return self._counted_from + checked_int(0, "batches_consumed", batches_consumed)

    def current_loop_step(self) -> int:
        if self.loop_step is not None:
            return self.loop_step
        if self.workers.progress() is not None:
            raise RuntimeError(
                "DataLoader's workers read ahead, so the loader cannot know where the training "
                f"loop is; give `batches_consumed=`, {_STATEFUL_ADVICE}"
            )
        return self._cursor.step
