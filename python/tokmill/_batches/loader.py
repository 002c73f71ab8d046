"""What the loaders share: a cursor over an order, ranks, workers and devices."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import at_least, one_of
from tokmill._base.errors import warn
from tokmill._base.optional import import_extra
from tokmill._base.pickling import PickledAsArguments
from tokmill._base.stored import Json
from tokmill._batches import legacy
from tokmill._batches.cursor import STATE_VERSION, Cursor
from tokmill._batches.devices import Convert, converter
from tokmill._batches.mixture import Mixture
from tokmill._batches.order import FINITE_ORDERS, ORDERS, Order, Place
from tokmill._batches.ranks import is_dealt_within, is_read_by_accelerate, place_in_world
from tokmill._batches.turns import Turns
from tokmill._batches.workers import Workers, is_asked_by_a_data_loader, worker_info

if TYPE_CHECKING:
    import torch


class Rows(Protocol):
    """One store's windows, or its packed documents."""

    data: Any
    count: int
    native: _native.Rows

    def fingerprint(self) -> str: ...


class Loader(PickledAsArguments):
    _PICKLE_VERSION = STATE_VERSION
    _ROWS = "rows"  # for messages

    def __init__(
        self,
        store: Any,
        rows_of: Callable[[Any], Rows],
        *,
        batch_size: int,
        order: str,
        seed: int,
        drop_last: bool,
        rank: int | None,
        world_size: int | None,
        device: torch.device | str | int | None,
    ) -> None:
        one_of(tuple(ORDERS), "order", order)
        self._batch_size, self._device = at_least(1, "batch_size", batch_size), device
        self._rank, self._world_size = place_in_world(rank, world_size)
        mixture = store if isinstance(store, Mixture) else Mixture([store], [1.0])
        used = [(s, w) for s, w in zip(mixture.stores, mixture.weights, strict=True) if w > 0]
        if order == "epoch" and len(used) > 1:
            raise ValueError('each store of a mixture has its own epochs; use `order="shuffled"`')
        self._sets: Sequence[Rows] = [rows_of(each) for each, _ in used]
        plan = Order(
            name=order,
            seed=operator.index(seed) % 2**64,
            global_batch=self._batch_size * self._world_size,
            drop_last=bool(drop_last) or order not in FINITE_ORDERS,
            weights=tuple(weight for _, weight in used),
            places=tuple(Place(rows.count, stream) for stream, rows in enumerate(self._sets)),
        )
        if plan.is_finite and plan.steps_for(plan.rows) == 0:
            raise ValueError(
                f"there are only {plan.rows} {self._ROWS}, too few for one batch of "
                f"{plan.global_batch}; use a smaller batch or `drop_last=False`"
            )
        self._cursor, self._workers = Cursor(plan), Workers()
        self._loaded_step = 0
        self._worker_turns: Turns | None = None
        self._is_resuming_worker = False
        self._make_sampler()

    # What each kind of loader provides.

    def _filling(self) -> _native.Filling:
        raise NotImplementedError

    def _own_settings(self) -> Json:
        raise NotImplementedError

    def _share_of(self, rank: int, rows: int) -> tuple[int, int] | None:
        """Returns where a rank's part of a short global batch starts, and its size, or None."""
        raise NotImplementedError

    def _batch(self, first: int, arrays: tuple[NDArray[Any], ...], convert: Convert) -> Any:
        """Makes a batch of the filled rows, of which the first is sample `first`."""
        raise NotImplementedError

    def _make_sampler(self) -> None:
        self._schedule = self._cursor.order.native()
        sets = [rows.native for rows in self._sets]
        self._sampler = _native.Sampler(sets, self._schedule, self._filling())

    def _ranks_served(self, is_in_worker: bool = False) -> range:
        """Whoever deals batches to the ranks must be given those of all of them, in turn."""
        is_dealt = self._world_size > 1 and (
            is_read_by_accelerate() or (is_in_worker and self._workers.serves_all_ranks)
        )
        return range(self._world_size) if is_dealt else range(self._rank, self._rank + 1)

    def __len__(self) -> int:
        """The number of batches that this rank gets in one pass."""
        order, ranks = self._cursor.order, self._ranks_served()
        if not order.is_finite:
            raise TypeError(f"a loader in {order.name} order is endless, so it has no len()")
        whole, rest = divmod(order.rows, order.global_batch)
        last = [self._share_of(rank, rest) for rank in ranks if rest and not order.drop_last]
        return whole * len(ranks) + len(last) - last.count(None)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        torch = import_extra("torch", "torch", type(self).__name__)
        worker = torch.utils.data.get_worker_info()
        convert = converter(torch, self._device, is_in_worker=worker is not None)
        if worker is not None:
            if not self._is_resuming_worker:
                self._workers.take_up_round(self._cursor)
                self._worker_turns = Turns.starting_at(self._cursor)
            ranks = self._ranks_served(is_in_worker=True)
            return self._batches(self._steps_of_worker(worker, ranks), convert, worker.num_workers)
        self._workers.catch_up(self._cursor)
        return self._batches(self._own_steps(self._ranks_served()), convert, workers=1)

    def _own_steps(self, ranks: range) -> Iterator[tuple[int, range]]:
        cursor = self._cursor
        end = cursor.order.pass_at(cursor.step).steps.stop
        while (step := cursor.step) < end:
            cursor.step += 1
            yield step, ranks
        cursor.step = end

    def _steps_of_worker(self, worker: Any, ranks: range) -> Iterator[tuple[int, range]]:
        turns, self._is_resuming_worker = self._worker_turns, False
        assert turns is not None
        if worker.id == 0:
            self._workers.note_beginning(self._cursor)
        by_turn = [ranks] if is_dealt_within(worker) else [range(r, r + 1) for r in ranks]
        for step, served in turns.take(self._cursor, by_turn, worker.id, worker.num_workers):
            if step == turns.pass_end - 1 and served is by_turn[-1]:
                self._workers.note_end(turns.pass_end)
            yield step, served

    def _batches(
        self, steps: Iterator[tuple[int, range]], convert: Convert, workers: int
    ) -> Iterator[Any]:
        size = self._batch_size
        for step, ranks in steps:
            start, rows = self._cursor.order.samples_at(step)
            is_full = rows == size * self._world_size
            for rank in ranks:
                if share := (rank * size, size) if is_full else self._share_of(rank, rows):
                    first = start + share[0]
                    arrays = self._sampler.batch(first, share[1], first + workers * rows)
                    yield self._batch(first, arrays, convert)

    def set_epoch(self, epoch: int) -> None:
        """Skips to the start of pass number `epoch`, unless the loader has come that far already.

        Trainer calls this when it resumes. An endless order has no passes, and stays where it is.

        >>> loader = tokmill.WindowLoader(range(101), 2, 10, order="epoch")
        >>> loader.set_epoch(3)
        >>> loader.state_dict()["step"]
        15
        """
        cursor, epoch = self._cursor, at_least(0, "epoch", epoch)
        if cursor.order.is_finite and epoch > cursor.order.pass_at(cursor.step).number:
            cursor.step = cursor.order.later_pass(epoch).steps.start
        self._before_iteration()

    def _before_iteration(self) -> None:
        if worker_info() is None:
            self._workers.before_iteration(self._cursor, len(self._ranks_served()) > 1)

    def _settings(self) -> Json:
        """Returns all that decides which rows make each global batch."""
        order = self._cursor.order
        return {
            "store": [rows.fingerprint() for rows in self._sets],
            "weights": list(order.weights),
            "order": order.name,
            **self._own_settings(),
            "seed": order.seed,
            "global batch size": order.global_batch,
            "drop_last": order.drop_last,
        }

    def state_dict(self, batches_consumed: int = 0) -> dict[str, Any]:
        """Returns the loader's place, as plain JSON values. It is the same on every rank.

        DataLoader's workers and accelerate read ahead of the training loop. Under them, pass the
        number of batches that the loop has taken since the loader was made, or last loaded.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> x, y = next(iter(loader))
        >>> loader.state_dict()["step"]
        1
        """
        cursor, consumed = self._cursor, at_least(0, "batches_consumed", batches_consumed)
        if worker_info() is not None:  # for torchdata, which keeps each worker's own state
            turns = self._worker_turns or Turns.starting_at(cursor)
            return cursor.state(cursor.step, self._settings()) | turns.state()
        step_before = cursor.step
        self._workers.catch_up(cursor)
        if consumed:
            began = self._workers.first_step
            step = (self._loaded_step if began is None else began) + consumed
            return cursor.state(step, self._settings())
        if self._workers.have_begun and not (cursor.order.is_finite and cursor.step > step_before):
            warn(
                "DataLoader's workers advance only copies of the loader, so this state is from "
                "before they began; give `batches_consumed=`"
            )
        return cursor.state(cursor.step, self._settings())

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Goes to a saved place. The world size may differ if the global batch size does not.

        Without `strict`, the stores, their weights and the global batch size may differ too. Each
        store that the state knows keeps its place, and any other starts from its beginning.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> state, (x, y) = loader.state_dict(), next(iter(loader))
        >>> loader.load_state_dict(state)
        >>> next(iter(loader))[0].equal(x)
        True
        """
        cursor = self._cursor  # which a running iterator goes on reading
        loaded = cursor.loaded(state, self._settings(), strict)
        has_new_order = loaded.order != cursor.order
        cursor.order, cursor.step, cursor.retired = loaded.order, loaded.step, loaded.retired
        self._loaded_step = cursor.step
        self._make_sampler()
        if worker_info() is None:
            self._workers.place_was_set(cursor, has_new_order)
        else:
            self._worker_turns, self._is_resuming_worker = Turns.saved_in(state, cursor), True

    def _loader_arguments(self) -> dict[str, Any]:
        order = self._cursor.order
        return {
            "store": Mixture([rows.data for rows in self._sets], order.weights),
            "batch_size": self._batch_size,
            "order": order.name,
            "seed": order.seed,
            "drop_last": order.drop_last,
            "rank": self._rank,
            "world_size": self._world_size,
            "device": self._device,
        }

    def __getstate__(self) -> dict[str, Any]:
        place = self._cursor.state(self._cursor.step, self._settings())
        state = super().__getstate__() | {"state": place}
        if get_spawning_popen() is not None:  # it is going to a worker, and not to a file
            state["workers"] = self._workers
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["version"] < STATE_VERSION:
            state = state | {"state": legacy.state_in_pickle(state, self._settings())}
        self.load_state_dict(state["state"])
        self._workers = state.get("workers", self._workers)

    @property  # type: ignore[misc]
    def __class__(self) -> type[Loader]:
        # isinstance comes here. DataLoader asks it whether this is an IterableDataset, and to
        # inherit from that class would mean importing torch up front. It asks about other classes
        # before each iteration, which is the only notice of one that we get in this process.
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(Loader)
            if is_asked_by_a_data_loader():
                self._before_iteration()
        return type(self)
