"""What a loader shares with its copies in DataLoader's workers.

The workers advance copies, and read ahead, so the loader cannot know how far the training loop has
come. It can know that they have begun, and that they have finished a pass. Each time that it is
about to be iterated it settles that, and opens a new *round*, whose step the workers take up.
"""

from __future__ import annotations

import ctypes
import os
import sys
from multiprocessing.sharedctypes import RawValue
from typing import Any

from tokmill._base.errors import warn
from tokmill._batches.cursor import Cursor

_DATA_LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")
_REPEATS = (
    "DataLoader's workers are starting from the same place as last time, so batches will repeat: "
    "they advance only copies of the loader. Keep one iterator for the whole run, or first call "
    "loader.load_state_dict(loader.state_dict(batches_consumed=k)) with the k batches taken"
)


def worker_info() -> Any:
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


def is_asked_by_a_data_loader() -> bool:
    """Tells who asked for the `__class__` that calls this."""
    asker = sys._getframe(2)
    while asker.f_back and asker.f_code.co_name == "__instancecheck__":
        asker = asker.f_back
    return asker.f_globals.get("__name__") in _DATA_LOADERS


class _Shared(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            # The loader writes these,
            "round",
            "step",
            "order",  # counts the loader's changes of order
            "serves_all_ranks",
            # and the workers these.
            "begun_round",
            "finished_round",
            "finished_step",
        )
    )


class Workers:
    def __init__(self) -> None:
        self._round, self._order = 1, 0  # as far as this copy knows
        self._own_round = 0  # in which this copy has begun
        self.first_step: int | None = None  # of the first workers since the place was set
        self._share()

    def _share(self) -> None:
        self._owner = os.getpid()
        self._shared = RawValue(_Shared, self._round, 0, self._order)

    # In the loader's own process.

    @property
    def have_begun(self) -> bool:
        return self._owner == os.getpid() and bool(self._shared.begun_round == self._round)

    def place_was_set(self, cursor: Cursor, has_new_order: bool) -> None:
        self._order += has_new_order
        self.first_step = None
        self._open_round(cursor.step)

    def catch_up(self, cursor: Cursor) -> None:
        """Moves the cursor on if workers have finished its pass."""
        if self.have_begun and self.first_step is None:
            self.first_step = self._shared.step
        if self.have_begun and self._shared.finished_round == self._round:
            cursor.step = max(cursor.step, self._shared.finished_step)

    def before_iteration(self, cursor: Cursor, serves_all_ranks: bool) -> None:
        self.catch_up(cursor)
        if self.have_begun and cursor.step == self._shared.step:
            _warn_of_repeats(cursor)
        if self.have_begun or cursor.step != self._shared.step or self._owner != os.getpid():
            self._open_round(cursor.step)
        self._shared.serves_all_ranks = serves_all_ranks

    def _open_round(self, step: int) -> None:
        if self._owner != os.getpid():  # a copy, such as a rank's, that has workers of its own
            self._share()
        self._round += 1
        self._shared.step, self._shared.order, self._shared.round = step, self._order, self._round

    # In a worker.

    @property
    def serves_all_ranks(self) -> bool:
        return bool(self._shared.serves_all_ranks)

    def take_up_round(self, cursor: Cursor) -> None:
        """A persistent worker outlives its round."""
        if self._shared.order != self._order:
            raise RuntimeError(
                "the loader's order has changed since these persistent workers began; "
                "make the DataLoader again"
            )
        if self._shared.round != self._round:
            self._round, cursor.step = self._shared.round, self._shared.step

    def note_beginning(self, cursor: Cursor) -> None:
        """The loader is not told of an iteration if another dataset wraps it."""
        if self._shared.begun_round == self._round != self._own_round:
            _warn_of_repeats(cursor)
        self._shared.begun_round = self._own_round = self._round

    def note_end(self, step: int) -> None:
        self._shared.finished_step, self._shared.finished_round = step, self._round


def _warn_of_repeats(cursor: Cursor) -> None:
    order = cursor.order
    is_whole_pass = len(order.pass_at(cursor.step).samples) == order.rows and (
        cursor.step == order.pass_at(cursor.step).steps.start
    )
    if not (order.name == "sequential" and is_whole_pass):
        warn(_REPEATS)
