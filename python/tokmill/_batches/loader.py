"""Loader, the base class of WindowLoader and DocumentLoader.

A loader is a cursor over an order of rows. It also handles ranks, workers, devices and states.

The cursor is at the next step to be read. The training loop is at the same step, unless something
reads ahead: DataLoader's workers (workers.py), or accelerate or Lightning (frameworks.py).
loop_position.py tracks the difference.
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
from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.checked_json import Json
from tokmill._base.optional import import_extra
from tokmill._base.pickling import PickledAsArguments
from tokmill._batches import frameworks, legacy
from tokmill._batches.cursor import STATE_VERSION, Cursor, SavedState
from tokmill._batches.frameworks import LightningState, ReadMode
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

_MAX_PREVIEW_STEPS = 8  # a user may look at this many batches before training


class Loader(PickledAsArguments, _Base):
    """A resumable iterable of batches. A subclass says how rows become a batch."""

    _PICKLE_VERSION = STATE_VERSION
    _ROWS_NOUN = "rows"  # what messages call the rows

    def __init__(
        self,
        store: Any,
        shape: Shape,
        defaulted_settings: Sequence[str],
        *,
        batch_size: int,
        order: str,
        seed: int,
        drop_last: bool,
        rank: int | None,
        world_size: int | None,
        device: torch.device | str | int | None,
    ) -> None:
        """`defaulted_settings` names those that an earlier release's state may override."""
        check_choice(tuple(ORDERS), "order", order)
        self._batch_size = checked_int(1, "batch_size", batch_size)
        self._device = device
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
        self._shape = shape
        self._defaulted_settings = defaulted_settings
        self._store_rows: Sequence[Rows] = [shape.rows_of(each) for each in used]
        base_order = Order(
            name=order,
            seed=operator.index(seed) % 2**64,
            global_batch=self._batch_size * self._world.size,
            drop_last=bool(drop_last) or order not in FINITE_ORDERS,
            weights=weights.peaks,
            cursors=(),
            schedule=weights if is_scheduled else None,
        )
        self._cursor = Cursor(base_order.from_the_start(self._store_rows).checked(self._ROWS_NOUN))
        self._position = LoopPosition(self._cursor)
        self._accelerate_set_epoch = False  # if so, accelerate is about to iterate
        self._latest_iterator: weakref.ref[Any] | None = None
        self._worker_schedule: WorkerSchedule | None = None
        self._is_resuming_worker = False
        self._frameworks_by_pid: dict[int, tuple[ReadMode, LightningState]] = {}
        self._make_sampler()

    # Methods that subclasses provide.

    def _row_writer(self) -> _native.RowWriter:
        raise NotImplementedError

    def _with_padding_rows(self, arrays: Arrays, count: int) -> Arrays:
        """Appends `count` rows that have nothing to learn."""
        raise NotImplementedError

    def _batch(
        self, first: int, rows: int, arrays: Arrays, convert: Convert, mode: ReadMode
    ) -> Any:
        """Makes a batch. Its first `rows` rows are the samples from `first` on."""
        raise NotImplementedError

    def _check_read_mode(self, mode: ReadMode) -> None:
        """Raises ValueError if this way of reading would corrupt the batches."""

    def _after_dispatch(self, batch: Any) -> Any:
        """Adds what accelerate could not have sent, since it slices everything by rows."""
        return batch

    # The order and the ranks.

    def _make_sampler(self) -> None:
        self._picker = self._cursor.order.picker()
        store_rows = [rows.native for rows in self._store_rows]
        self._sampler = sampler_of(store_rows, self._picker, self._row_writer())

    def _refresh_world(self) -> None:
        """Updates the rank and world size, since the process group may be newer than the loader."""
        world = find_world(*self._given_world, self._world)
        if world.size != self._world.size:
            order = self._cursor.with_global_batch(self._batch_size * world.size)
            self._cursor.order = order.checked(self._ROWS_NOUN)
            self._make_sampler()
        self._world = world

    def _ranks_served(self, is_accelerate: bool) -> range:
        """Returns the ranks to make batches for. accelerate takes all, and distributes them."""
        rank, size = self._world
        return range(size) if is_accelerate else range(rank, rank + 1)

    def __len__(self) -> int:
        """The number of batches in a pass: this rank's, or all once accelerate has prepared it."""
        self._refresh_world()
        order = self._cursor.order
        if not order.is_finite:
            raise TypeError(f"a loader in {order.name} order is endless, so it has no len()")
        if self._world.size == 1:
            return order.steps_for(order.rows)
        find = frameworks.accelerate_holding
        if self._is_being_iterated():  # a loop may ask at every step, so avoid the slow search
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
        self._refresh_world()
        return locate(self._cursor.order, self._store_rows, step)

    def progress(self, batches_consumed: int | None = None) -> list[StoreProgress]:
        """Returns, for each `store`, the `samples`, `tokens` and `epochs` taken by all ranks.

        `batches_consumed` is needed under a DataLoader with workers, as in `state_dict`.

        >>> loader = tokmill.WindowLoader(range(101), 2, 10, order="shuffled")
        >>> x, y = next(iter(loader))
        >>> loader.progress()[0][1:]
        (2, 20, 0.2)
        """
        step = self.state_dict(batches_consumed)["step"]
        return progress_at(self._cursor.order, self._store_rows, step)

    def __bool__(self) -> bool:
        return True

    # Iterating.

    def __iter__(self) -> Iterator[Any]:
        torch = import_extra("torch", "torch", type(self).__name__)
        worker = torch.utils.data.get_worker_info()
        convert = converter(torch, self._device, is_in_worker=worker is not None)
        self._refresh_world()
        if worker is not None:
            return self._begin_in_worker(worker, convert)
        # Lightning is about to discard the batches that it prefetched.
        self._cursor.step -= self._batches_prefetched_by_lightning()
        batches = self._iterate_in_process(convert)
        self._latest_iterator = weakref.ref(batches)
        return batches

    def _is_being_iterated(self) -> bool:
        return self._latest_iterator is not None and self._latest_iterator() is not None

    def _batches_prefetched_by_lightning(self) -> int:
        if self._cursor.order.is_finite or not self._is_being_iterated():
            return 0
        ahead = frameworks.lightning_state_of(self).batches_ahead
        return min(ahead, self._cursor.step - self._cursor.order.start_step)

    def _load_state_skipped_by_lightning(self) -> None:
        if not self._position.loaded_step and self._cursor.step <= _MAX_PREVIEW_STEPS:
            state = frameworks.lightning_state_of(self).unloaded_state
            if state is not None:
                self.load_state_dict(state.get("dataset_state", state))  # torchdata nests it

    def _iterate_in_process(self, convert: Convert) -> Iterator[Any]:
        """Yields batches without workers. The cursor stays until the first is asked for."""
        mode = frameworks.read_mode_of(frameworks.accelerate_iterating(self), self)
        accelerate_set_epoch = self._accelerate_set_epoch
        self._accelerate_set_epoch = False
        if not (accelerate_set_epoch or mode.is_wrapped):  # accelerate's loop was abandoned
            mode = frameworks.PLAIN_MODE
        self._check_read_mode(mode)
        is_hooked = mode.dispatches and not (mode.is_wrapped or mode.is_stateful)
        reads_ahead = mode.is_accelerate and not (is_hooked or mode.is_stateful)
        cursor, position = self._cursor, self._position
        if not is_hooked:
            self._load_state_skipped_by_lightning()
            position.go_to_start(is_resuming=False)
        shared = position.workers.shared
        ranks = self._ranks_served(mode.is_accelerate)
        end = cursor.order.pass_at(cursor.step).steps.stop
        while (step := cursor.step) < end:
            shared.step = cursor.step = step + 1
            if reads_ahead:
                position.loop_step = step
            for rank in ranks:
                try:
                    batch = self._batch_at(step, rank, convert, mode, 1)
                except BaseException:  # a read from a bucket may fail; a retry repeats this step
                    shared.step = cursor.step = step
                    raise
                yield batch
        if reads_ahead:
            position.loop_step = None

    def _batch_at(
        self, step: int, rank: int, convert: Convert, mode: ReadMode, workers: int
    ) -> Any:
        start, rows = self._cursor.order.samples_at(step)
        size = count = self._batch_size
        first = start + rank * size
        if rows < size * self._world.size:  # spread the rows, so that few ranks get none
            per_rank, extra = divmod(rows, self._world.size)
            first = start + rank * per_rank + min(rank, extra)
            count = per_rank + (rank < extra)
        arrays = self._sampler.batch(first, count, first + workers * rows)
        if count < size and self._world.size > 1:  # all ranks' batches must be of one size
            arrays = self._with_padding_rows(arrays, size - count)
        return self._batch(first, count, arrays, convert, mode)

    def set_epoch(self, epoch: int) -> None:
        """Skips to the start of pass number `epoch`, unless the loader has come that far already.

        Trainer calls this when it resumes. An endless order has no passes, and stays where it is.

        >>> loader = tokmill.WindowLoader(range(101), 2, 10, order="epoch")
        >>> loader.set_epoch(3)
        >>> loader.state_dict()["step"]
        15
        """
        epoch = checked_int(0, "epoch", epoch)
        if worker_info() is not None:  # a worker's position comes from the main process
            return
        self._refresh_world()
        prepared = frameworks.accelerate_iterating(self)
        if prepared is None:
            self._position.skip_to_pass(epoch)
        else:
            self._begin_under_accelerate(prepared, epoch)

    def _begin_under_accelerate(self, prepared: Any, epoch: int) -> None:
        cursor, position = self._cursor, self._position
        mode = frameworks.read_mode_of(prepared, self)
        self._check_read_mode(mode)
        self._accelerate_set_epoch = True
        if prepared.skip_batches:  # Trainer resumes this way, maybe with a loader that it has used
            position.go_back_to_first_step()
        elif position.go_to_loop() and position.is_just_loaded and position.loaded_step:
            # accelerate's own count of passes is not part of what it saves.
            prepared.iteration = epoch = cursor.order.pass_at(cursor.step).number
        position.skip_to_pass(epoch)
        if not mode.dispatches or mode.is_wrapped:
            return
        if mode.is_stateful:  # torchdata tracks the position
            frameworks.DispatchHook.install(prepared, lambda: None, self._after_dispatch)
            return
        position.go_to_start(is_resuming=True)
        position.loop_step = cursor.step
        end = cursor.order.pass_at(cursor.step).steps.stop
        steps = max(1, prepared.state.num_processes // self._world.size)
        count = partial(self._count_dispatched, steps, end)
        frameworks.DispatchHook.install(prepared, count, self._after_dispatch)

    def _count_dispatched(self, steps: int, pass_end: int) -> None:
        self._accelerate_set_epoch = False
        position = self._position
        if position.loop_step is not None:
            position.loop_step = min(position.loop_step + steps, pass_end)

    # In a worker.

    def _detect_frameworks(self) -> tuple[ReadMode, LightningState]:
        mode = frameworks.read_mode_of(frameworks.accelerate_holding(self), self)
        return mode, frameworks.lightning_state_of(self)

    def _frameworks_in_worker(self) -> tuple[ReadMode, LightningState]:
        if os.getpid() not in self._frameworks_by_pid:
            self._frameworks_by_pid = {os.getpid(): self._detect_frameworks()}
        return self._frameworks_by_pid[os.getpid()]

    def _begin_in_worker(self, worker: Any, convert: Convert) -> Iterator[Any]:
        """Sets up a worker's iteration at once, since the worker may never be asked for a batch."""
        cursor, workers = self._cursor, self._position.workers
        schedule = self._worker_schedule
        try:
            mode, lightning = self._frameworks_in_worker()
            self._check_read_mode(mode)
            if schedule is None or not self._is_resuming_worker:
                workers.go_to_next_pass(worker)
                lightning.move_fresh_worker(cursor)
                schedule = WorkerSchedule.starting_at(cursor)
            else:
                lightning.check_resumed_worker(cursor)
        except (RuntimeError, ValueError) as error:
            return _raising(error)  # raised here, it would kill a persistent worker unreported
        self._worker_schedule = schedule
        self._is_resuming_worker = False
        ranks = self._ranks_served(mode.is_accelerate)
        ranks_by_turn = [range(rank, rank + 1) for rank in ranks] if mode.dispatches else [ranks]

        def record_if_over() -> None:
            if schedule.is_over(cursor, len(ranks_by_turn), worker.id):
                workers.record_end(worker, schedule.pass_end)

        def batches() -> Iterator[Any]:
            for step, served in schedule.take(cursor, ranks_by_turn, worker.id, worker.num_workers):
                record_if_over()
                for rank in served:
                    yield self._batch_at(step, rank, convert, mode, worker.num_workers)

        workers.record_start(worker)
        record_if_over()
        return batches()

    # States and pickles.

    def _settings(self) -> Json:
        return self._cursor.order.settings(self._store_rows, self._shape)

    def state_dict(self, batches_consumed: int | None = None) -> dict[str, Any]:
        """Returns the training loop's position, as plain JSON values. All ranks get the same.

        Under a DataLoader with workers the position cannot be known, and this raises RuntimeError.
        There, pass the number of batches that the loop has taken since the loader was made, or
        last loaded.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> x, y = next(iter(loader))
        >>> loader.state_dict()["step"]
        1
        """
        self._refresh_world()
        cursor = self._cursor
        if worker_info() is None:
            if batches_consumed is None:
                step = self._position.current_loop_step() - self._batches_prefetched_by_lightning()
            else:
                step = self._position.step_after(batches_consumed)
            return cursor.state(step, self._settings())
        # torchdata keeps each worker's own state.
        schedule = self._worker_schedule or WorkerSchedule.starting_at(cursor)
        batches_ahead = 0 if cursor.order.is_finite else self._frameworks_in_worker()[1].prefetch
        return cursor.state(cursor.step, self._settings()) | schedule.state(batches_ahead)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Resumes from a state. The world size may differ if the global batch size does not.

        Without `strict`, the stores, their weights, the global batch size and the context length
        may differ too. Each store that the state knows keeps its position, even if it has grown,
        and any other starts from its beginning.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> state, (x, y) = loader.state_dict(), next(iter(loader))
        >>> loader.load_state_dict(state)
        >>> next(iter(loader))[0].equal(x)
        True
        """
        self._refresh_world()
        cursor = self._cursor
        saved = SavedState(state)
        inherited = saved.inherited(self._defaulted_settings)
        shape = self._shape.with_settings(inherited)
        store_rows = [saved.rows_for(rows, shape) for rows in self._store_rows]
        order = cursor.order.from_the_start(store_rows, drop_last=inherited.get("drop_last"))
        loaded = saved.cursor_for(order.checked(self._ROWS_NOUN), store_rows, shape, strict)

        has_new_order = loaded.order != cursor.order or shape != self._shape
        vars(cursor).update(vars(loaded))  # in place, since a running iterator holds the cursor
        self._shape = shape
        self._store_rows = store_rows
        self._make_sampler()
        if worker_info() is None:
            self._position.record_load(has_new_order)
        else:
            self._worker_schedule = WorkerSchedule.saved_in(state, cursor)
            self._is_resuming_worker = True

    def _loader_arguments(self) -> dict[str, Any]:
        # Give both or neither: finding the other needs the process group, which a worker lacks.
        rank, world_size = self._world if self._given_world != (None, None) else (None, None)
        order = self._cursor.order
        weights: Any = order.schedule or WeightSchedule.of(order.weights, "step")
        stores = [rows.data for rows in self._store_rows]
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
        self._refresh_world()
        pickled: Json = super().__getstate__() | {"world": tuple(self._world)}
        if get_spawning_popen() is None:
            return pickled | {"state": self.state_dict()}
        # The loader is being sent to a spawned process, and not to a file.
        return pickled | {
            "state": self._cursor.state(self._cursor.step, self._settings()),
            "workers": (self._position.workers.handle(), self._detect_frameworks()),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["version"] < STATE_VERSION:
            self._load_as_saved(legacy.state_in_pickle(state, self._settings()), self._world)
            return
        self._load_as_saved(state["state"], World(*state["world"]))
        if "workers" in state:
            handle, detected = state["workers"]
            self._frameworks_by_pid[os.getpid()] = detected
            self._position.workers.attach(handle)

    def _load_as_saved(self, state: Json, world: World) -> None:
        """Loads a state with the rank and world size that saved it. First use refreshes them."""
        given = self._given_world
        self._given_world = world
        self.load_state_dict(state)
        self._given_world = given


def _raising(error: Exception) -> Iterator[Any]:
    """Returns an iterator that raises `error` when its first item is asked for."""
    raise error
    yield
