"""What the loaders share: a cursor over an order, ranks, workers and devices.

The cursor is where reading has come. The training loop is there too, unless something reads ahead:
DataLoader's workers (workers.py), or accelerate or Lightning (frameworks.py). position.py keeps
the difference.
"""

from __future__ import annotations

import operator
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

from tokmill import _native
from tokmill._base.arguments import at_least, one_of
from tokmill._base.checked_json import Json
from tokmill._base.optional import import_extra
from tokmill._base.pickling import PickledAsArguments
from tokmill._batches import frameworks, legacy
from tokmill._batches.cursor import STATE_VERSION, Cursor, SavedState
from tokmill._batches.frameworks import Lightning, Reader
from tokmill._batches.locating import RowDocuments, StoreProgress, locate, progress_at
from tokmill._batches.loop_position import LoopPosition
from tokmill._batches.mixture import Mixture
from tokmill._batches.order import FINITE_ORDERS, ORDERS, Order
from tokmill._batches.ranks_and_devices import Convert, World, converter, find_world
from tokmill._batches.rows import Arrays, Rows, Shape, sampler_of
from tokmill._batches.weights import WeightSchedule
from tokmill._batches.workers import WorkerSchedule, worker_info

if TYPE_CHECKING:
    import torch
    from torch.utils.data import IterableDataset

    _Base = IterableDataset[Any]
else:
    _Base = object  # a loader's state and length need no torch
    with suppress(ModuleNotFoundError):
        from torch.utils.data import IterableDataset as _Base

_FEW_STEPS = 8  # which a user may take to look at, before training


class Loader(PickledAsArguments, _Base):
    _PICKLE_VERSION = STATE_VERSION
    _ROWS = "rows"  # for messages

    def __init__(
        self,
        store: Any,
        shape: Shape,
        left_to_default: Sequence[str],
        *,
        batch_size: int,
        order: str,
        seed: int,
        drop_last: bool,
        rank: int | None,
        world_size: int | None,
        device: torch.device | str | int | None,
    ) -> None:
        """`left_to_default` names the settings that an earlier release's state may decide."""
        one_of(tuple(ORDERS), "order", order)
        self._batch_size, self._device = at_least(1, "batch_size", batch_size), device
        self._given_world = rank, world_size
        self._world = find_world(rank, world_size, World())
        mixture = store if isinstance(store, Mixture) else Mixture([store], [1.0])
        given = WeightSchedule.of(mixture.weights, mixture.between)
        used = [each for each, peak in zip(mixture.stores, given.peaks, strict=True) if peak > 0]
        weights = given.without_unused_stores()
        is_scheduled = weights.changes and len(used) > 1
        if order == "sequential" and is_scheduled:
            raise ValueError('sequential order takes no notice of weights; use `order="shuffled"`')
        if order == "epoch" and len(used) > 1:
            raise ValueError('each store of a mixture has its own epochs; use `order="shuffled"`')
        self._shape, self._left_to_default = shape, left_to_default
        self._sets: Sequence[Rows] = [shape.rows_of(each) for each in used]
        plan = Order(
            name=order,
            seed=operator.index(seed) % 2**64,
            global_batch=self._batch_size * self._world.size,
            drop_last=bool(drop_last) or order not in FINITE_ORDERS,
            weights=weights.peaks,
            places=(),
            schedule=weights if is_scheduled else None,
        )
        self._cursor = Cursor(plan.from_the_start(self._sets).checked(self._ROWS))
        self._position = LoopPosition(self._cursor)
        self._is_announced = False  # accelerate has called `set_epoch`, and is about to iterate
        self._latest_iterator: weakref.ref[Any] | None = None
        self._worker_schedule: WorkerSchedule | None = None
        self._is_resuming_worker = False
        self._reading_of_workers: dict[int, tuple[Reader, Lightning]] = {}  # by process id
        self._make_sampler()

    # What each kind of loader provides.

    def _filling(self) -> _native.RowWriter:
        raise NotImplementedError

    def _filled_up(self, arrays: Arrays, more: int) -> Arrays:
        """Adds rows that have nothing to learn."""
        raise NotImplementedError

    def _batch(
        self, first: int, rows: int, arrays: Arrays, convert: Convert, reader: Reader
    ) -> Any:
        """Makes a batch. Its first `rows` rows are the samples from `first` on."""
        raise NotImplementedError

    def _check_reader(self, reader: Reader) -> None:
        """Raises ValueError if batches would not come through whole."""

    def _after_dispatch(self, batch: Any) -> Any:
        """Adds what accelerate could not have sent, since it slices everything by rows."""
        return batch

    # The order and the ranks.

    def _make_sampler(self) -> None:
        self._schedule = self._cursor.order.native()
        sets = [rows.native for rows in self._sets]
        self._sampler = sampler_of(sets, self._schedule, self._filling())

    def _follow_world(self) -> None:
        """The process group may have been made since the loader was."""
        before, world = self._world, find_world(*self._given_world, self._world)
        if world.size != before.size:
            cursor = self._cursor
            cursor.order = cursor.with_global_batch(self._batch_size * world.size).checked(
                self._ROWS
            )
            self._make_sampler()
        self._world = world

    def _ranks_served(self, is_accelerate: bool) -> range:
        """accelerate hands batches to the ranks, so it must be given those of all, in turn."""
        rank, size = self._world
        return range(size) if is_accelerate else range(rank, rank + 1)

    def __len__(self) -> int:
        """The number of batches in a pass: this rank's, or all once accelerate has prepared it."""
        self._follow_world()
        order = self._cursor.order
        if not order.is_finite:
            raise TypeError(f"a loader in {order.name} order is endless, so it has no len()")
        if self._world.size == 1:
            return order.steps_for(order.rows)
        find = frameworks.accelerate_holding
        if self._is_being_iterated():  # when a loop may ask at every step
            find = frameworks.accelerate_iterating
        return order.steps_for(order.rows) * len(self._ranks_served(find(self) is not None))

    def locate(self, step: int) -> list[RowDocuments]:
        """Returns, for each row of a step's global batch, its `store` and its `documents`.

        Steps count from 0. Rank 0's rows come first. No token is read, and the loader stays where
        it is.

        >>> loader = tokmill.WindowLoader(store, 1, 2, order="sequential")
        >>> loader.locate(1)[0].documents
        [0, 1]
        """
        self._follow_world()
        return locate(self._cursor.order, self._sets, step)

    def progress(self, batches_consumed: int | None = None) -> list[StoreProgress]:
        """Returns, for each `store`, the `samples`, `tokens` and `epochs` taken by all ranks.

        `batches_consumed` is needed under a DataLoader with workers, as in `state_dict`.

        >>> loader = tokmill.WindowLoader(range(101), 2, 10, order="shuffled")
        >>> x, y = next(iter(loader))
        >>> loader.progress()[0][1:]
        (2, 20, 0.2)
        """
        step = self.state_dict(batches_consumed)["step"]
        return progress_at(self._cursor.order, self._sets, step)

    def __bool__(self) -> bool:
        return True

    # Iterating.

    def __iter__(self) -> Iterator[Any]:
        torch = import_extra("torch", "torch", type(self).__name__)
        worker = torch.utils.data.get_worker_info()
        convert = converter(torch, self._device, is_in_worker=worker is not None)
        self._follow_world()
        if worker is not None:
            return self._begin_in_worker(worker, convert)
        self._cursor.step -= self._batches_with_lightning()  # which it is about to throw away
        batches = self._own_batches(convert)
        self._latest_iterator = weakref.ref(batches)
        return batches

    def _is_being_iterated(self) -> bool:
        return self._latest_iterator is not None and self._latest_iterator() is not None

    def _batches_with_lightning(self) -> int:
        if self._cursor.order.is_finite or not self._is_being_iterated():
            return 0
        ahead = frameworks.lightning_of(self).batches_ahead
        return min(ahead, self._cursor.step - self._cursor.order.origin)

    def _load_what_lightning_left(self) -> None:
        if not self._position.loaded_step and self._cursor.step <= _FEW_STEPS:
            state = frameworks.lightning_of(self).unloaded_state
            if state is not None:
                self.load_state_dict(state.get("dataset_state", state))  # within torchdata's

    def _own_batches(self, convert: Convert) -> Iterator[Any]:
        """Nothing moves until the first batch is asked for."""
        reader = frameworks.reader_of(frameworks.accelerate_iterating(self), self)
        is_announced, self._is_announced = self._is_announced, False
        if not (is_announced or reader.is_wrapped):  # accelerate's loop was broken off before this
            reader = frameworks.PLAIN_READER
        self._check_reader(reader)
        is_watched = reader.dispatches and not (reader.is_wrapped or reader.is_stateful)
        is_ahead = reader.is_accelerate and not (is_watched or reader.is_stateful)
        cursor, position = self._cursor, self._position
        if not is_watched:
            self._load_what_lightning_left()
            position.go_to_start(is_resuming=False)
        shared = position.workers.shared
        ranks = self._ranks_served(reader.is_accelerate)
        end = cursor.order.pass_at(cursor.step).steps.stop
        while (step := cursor.step) < end:
            shared.step = cursor.step = step + 1
            if is_ahead:
                position.loop_step = step
            for rank in ranks:
                try:
                    batch = self._batch_at(step, rank, convert, reader, 1)
                except BaseException:  # a bucket may fail, and this batch is still to come
                    shared.step = cursor.step = step
                    raise
                yield batch
        if is_ahead:
            position.loop_step = None

    def _batch_at(
        self, step: int, rank: int, convert: Convert, reader: Reader, workers: int
    ) -> Any:
        start, rows = self._cursor.order.samples_at(step)
        size = count = self._batch_size
        first = start + rank * size
        if rows < size * self._world.size:  # it is spread, so that few ranks have no row
            each, more = divmod(rows, self._world.size)
            first, count = start + rank * each + min(rank, more), each + (rank < more)
        arrays = self._sampler.batch(first, count, first + workers * rows)
        if count < size and self._world.size > 1:  # so that all ranks' batches are of one size
            arrays = self._filled_up(arrays, size - count)
        return self._batch(first, count, arrays, convert, reader)

    def set_epoch(self, epoch: int) -> None:
        """Skips to the start of pass number `epoch`, unless the loader has come that far already.

        Trainer calls this when it resumes. An endless order has no passes, and stays where it is.

        >>> loader = tokmill.WindowLoader(range(101), 2, 10, order="epoch")
        >>> loader.set_epoch(3)
        >>> loader.state_dict()["step"]
        15
        """
        epoch = at_least(0, "epoch", epoch)
        if worker_info() is not None:  # a worker's place comes from the loader that it copies
            return
        self._follow_world()
        prepared = frameworks.accelerate_iterating(self)
        if prepared is None:
            self._position.go_on_to_pass(epoch)
        else:
            self._begin_under_accelerate(prepared, epoch)

    def _begin_under_accelerate(self, prepared: Any, epoch: int) -> None:
        cursor, position = self._cursor, self._position
        reader = frameworks.reader_of(prepared, self)
        self._check_reader(reader)
        self._is_announced = True
        if prepared.skip_batches:  # Trainer resumes so, and may have used this loader before
            position.go_back_to_first_step()
        elif position.go_to_loop() and position.is_just_loaded and position.loaded_step:
            # accelerate's own count of passes is not part of what it saves.
            prepared.iteration = epoch = cursor.order.pass_at(cursor.step).number
        position.go_on_to_pass(epoch)
        if not reader.dispatches or reader.is_wrapped:
            return
        if reader.is_stateful:  # torchdata keeps the place
            frameworks.Dispatched.watch(prepared, lambda: None, self._after_dispatch)
            return
        position.go_to_start(is_resuming=True)
        position.loop_step, end = cursor.step, cursor.order.pass_at(cursor.step).steps.stop
        steps = max(1, prepared.state.num_processes // self._world.size)
        count = partial(self._count_dispatched, steps, end)
        frameworks.Dispatched.watch(prepared, count, self._after_dispatch)

    def _count_dispatched(self, steps: int, pass_end: int) -> None:
        self._is_announced, position = False, self._position
        if position.loop_step is not None:
            position.loop_step = min(position.loop_step + steps, pass_end)

    # In a worker.

    def _find_reading_of_workers(self) -> tuple[Reader, Lightning]:
        reader = frameworks.reader_of(frameworks.accelerate_holding(self), self)
        return reader, frameworks.lightning_of(self)

    def _reading_of_worker(self) -> tuple[Reader, Lightning]:
        if os.getpid() not in self._reading_of_workers:
            self._reading_of_workers = {os.getpid(): self._find_reading_of_workers()}
        return self._reading_of_workers[os.getpid()]

    def _begin_in_worker(self, worker: Any, convert: Convert) -> Iterator[Any]:
        """This is not put off until the first batch, since a worker may never be asked for one."""
        cursor, schedule, workers = self._cursor, self._worker_schedule, self._position.workers
        try:
            reader, lightning = self._reading_of_worker()
            self._check_reader(reader)
            if schedule is None or not self._is_resuming_worker:
                workers.go_to_next_pass(worker)
                lightning.move_fresh_worker(cursor)
                schedule = WorkerSchedule.starting_at(cursor)
            else:
                lightning.check_resumed_worker(cursor)
        except (RuntimeError, ValueError) as error:
            return _raising(error)  # a persistent worker would die of it here, and not report it
        self._worker_schedule, self._is_resuming_worker = schedule, False
        ranks = self._ranks_served(reader.is_accelerate)
        by_turn = [range(rank, rank + 1) for rank in ranks] if reader.dispatches else [ranks]

        def note_if_over() -> None:
            if schedule.is_over(cursor, len(by_turn), worker.id):
                workers.note_end(worker, schedule.pass_end)

        def batches() -> Iterator[Any]:
            for step, served in schedule.take(cursor, by_turn, worker.id, worker.num_workers):
                note_if_over()
                for rank in served:
                    yield self._batch_at(step, rank, convert, reader, worker.num_workers)

        workers.note_beginning(worker)
        note_if_over()
        return batches()

    # States and pickles.

    def _settings(self) -> Json:
        return self._cursor.order.settings(self._sets, self._shape)

    def state_dict(self, batches_consumed: int | None = None) -> dict[str, Any]:
        """Returns the training loop's place, as plain JSON values. It is the same on every rank.

        Under a DataLoader with workers that place cannot be known, and this raises RuntimeError.
        There, pass the number of batches that the loop has taken since the loader was made, or
        last loaded.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> x, y = next(iter(loader))
        >>> loader.state_dict()["step"]
        1
        """
        self._follow_world()
        cursor = self._cursor
        if worker_info() is None:
            if batches_consumed is None:
                step = self._position.step_of_loop() - self._batches_with_lightning()
            else:
                step = self._position.step_after(batches_consumed)
            return cursor.state(step, self._settings())
        # torchdata keeps each worker's own state.
        schedule = self._worker_schedule or WorkerSchedule.starting_at(cursor)
        batches_ahead = 0 if cursor.order.is_finite else self._reading_of_worker()[1].prefetch
        return cursor.state(cursor.step, self._settings()) | schedule.state(batches_ahead)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Goes to a saved place. The world size may differ if the global batch size does not.

        Without `strict`, the stores, their weights, the global batch size and the context length
        may differ too. Each store that the state knows keeps its place, even if it has grown, and
        any other starts from its beginning.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> state, (x, y) = loader.state_dict(), next(iter(loader))
        >>> loader.load_state_dict(state)
        >>> next(iter(loader))[0].equal(x)
        True
        """
        self._follow_world()
        cursor, saved = (
            self._cursor,
            SavedState(state),
        )  # a running iterator goes on with the cursor
        inherited = saved.inherited(self._left_to_default)
        shape = self._shape.with_settings(inherited)
        sets = [saved.rows_for(rows, shape) for rows in self._sets]
        order = cursor.order.from_the_start(sets, drop_last=inherited.get("drop_last"))
        loaded = saved.cursor_for(order.checked(self._ROWS), sets, shape, strict)

        has_new_order = loaded.order != cursor.order or shape != self._shape
        vars(cursor).update(vars(loaded))
        self._shape, self._sets = shape, sets
        self._make_sampler()
        if worker_info() is None:
            self._position.note_loading(has_new_order)
        else:
            self._worker_schedule = WorkerSchedule.saved_in(state, cursor)
            self._is_resuming_worker = True

    def _loader_arguments(self) -> dict[str, Any]:
        # One without the other would need the process group, which a worker lacks.
        rank, world_size = self._world if self._given_world != (None, None) else (None, None)
        order = self._cursor.order
        weights: Any = order.schedule or WeightSchedule.of(order.weights, "step")
        stores = [rows.data for rows in self._sets]
        return {
            "store": Mixture(stores, weights.as_given(), between=weights.between),
            "batch_size": self._batch_size,
            "order": order.name,
            "seed": order.seed,
            "drop_last": order.drop_last,
            "rank": rank,
            "world_size": world_size,
            "device": self._device,
        }

    def __getstate__(self) -> dict[str, Any]:
        self._follow_world()
        pickled: Json = super().__getstate__() | {"world": tuple(self._world)}
        if get_spawning_popen() is None:
            return pickled | {"state": self.state_dict()}
        # It is going to another process, and not to a file.
        return pickled | {
            "state": self._cursor.state(self._cursor.step, self._settings()),
            "workers": (self._position.workers.for_spawned_copy(), self._find_reading_of_workers()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["version"] < STATE_VERSION:
            self._load_as_saved(legacy.state_in_pickle(state, self._settings()), self._world)
            return
        self._load_as_saved(state["state"], World(*state["world"]))
        if "workers" in state:
            shared, self._reading_of_workers[os.getpid()] = state["workers"]
            self._position.workers.join(shared)

    def _load_as_saved(self, state: Json, world: World) -> None:
        """Loads in the world that the state was saved in. The first use follows the present one."""
        given, self._given_world = self._given_world, world
        self.load_state_dict(state)
        self._given_world = given


def _raising(error: Exception) -> Iterator[Any]:
    raise error
    yield
