"""Where the training loop is. That is the cursor's step, unless something reads ahead of it."""

from __future__ import annotations

from tokmill._base.arguments import at_least
from tokmill._batches.cursor import Cursor
from tokmill._batches.workers import REPEATS, Workers

_STATEFUL_CURE = "or use torchdata's StatefulDataLoader, and save its state"


class LoopPosition:
    """It lives in the loader's own process, and moves the cursor between iterations."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self.workers = cursor, Workers(cursor)
        self.loop_step: int | None = None  # while accelerate reads ahead
        self.loaded_step = 0
        self._counted_from: int | None = 0  # the step that `batches_consumed` is added to

    @property
    def is_just_loaded(self) -> bool:
        return bool(self.workers.shared.is_resuming)

    def note_loading(self, has_new_order: bool) -> None:
        self.loaded_step = self._counted_from = self._cursor.step
        self.loop_step = None
        self.workers.set_place(is_resuming=True, has_new_order=has_new_order)
        self.workers.shared.has_rewound = False

    def go_to_loop(self) -> bool:
        """Moves the cursor to the training loop's place. Returns False if that is not known."""
        cursor, progress = self._cursor, self.workers.progress()
        if self.loop_step is not None:
            cursor.step, self.loop_step = self.loop_step, None
        elif progress is None:
            return True
        else:
            cursor.step = progress.step
            if not progress.is_finished:
                return False
        self.workers.set_place(is_resuming=False)
        return True

    def go_to_start(self, is_resuming: bool) -> None:
        """Moves the cursor to where a new iteration begins. Workers would see `is_resuming`."""
        cursor, is_known = self._cursor, self.go_to_loop()
        if cursor.order.name != "sequential":
            if not is_known:
                raise RuntimeError(REPEATS)
        elif not (is_known and self.is_just_loaded):
            self._jump_to(cursor.order.whole_pass_at(cursor.step), is_known)
        self.workers.set_place(is_resuming)

    def go_on_to_pass(self, number: int) -> None:
        order, is_known = self._cursor.order, self.go_to_loop()
        if order.is_finite and number > order.pass_at(self._cursor.step).number:
            self._jump_to(order.later_pass(number).steps.start, is_known)
            self.workers.set_place(is_resuming=False)

    def go_back_to_first_step(self) -> None:
        self._cursor.step = max(self.loaded_step, self._cursor.order.origin)
        self.note_loading(has_new_order=False)

    def _jump_to(self, step: int, is_from_known_place: bool) -> None:
        if self._counted_from is not None and is_from_known_place:
            self._counted_from += step - self._cursor.step
        else:
            self._counted_from = None
        self._cursor.step = step

    def step_after(self, batches_consumed: int) -> int:
        self.workers.claim()
        if self._counted_from is None or self.workers.shared.has_rewound:
            raise RuntimeError(
                "DataLoader's workers left a pass unfinished, so a count of batches does not "
                f"say where the loop is; finish each pass, {_STATEFUL_CURE}"
            )
        return self._counted_from + at_least(0, "batches_consumed", batches_consumed)

    def step_of_loop(self) -> int:
        if self.loop_step is not None:
            return self.loop_step
        if self.workers.progress() is not None:
            raise RuntimeError(
                "DataLoader's workers read ahead, so the loader cannot know where the training "
                f"loop is; give `batches_consumed=`, {_STATEFUL_CURE}"
            )
        return self._cursor.step
