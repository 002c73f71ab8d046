"""WindowLoader: batches of windows, as a pure function of a seed and a position."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import at_least, one_of
from tokmill._base.optional import import_extra
from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._base.stored import check_version
from tokmill._batches.extras import EXTRAS, make_extras
from tokmill._batches.mixture import Mixture, shares_of
from tokmill._batches.windows import Tokens, Windows
from tokmill._store.layout import DocumentIndex
from tokmill._store.reader import TokenStore

if TYPE_CHECKING:
    import torch

ORDERS = {
    "random": _native.Order.RANDOM,
    "shuffled": _native.Order.SHUFFLED,
    "sequential": _native.Order.SEQUENTIAL,
}
_STATE_VERSION = 1


@exported
class WindowLoader(PickledAsArguments):
    """Yields `(x, y)`: contiguous int64 tensors of shape (B, T), with y one token on from x.

    The loader keeps its place, so a second `iter()` goes on from where the first stopped.

    >>> next(iter(tokmill.WindowLoader([12, 5, 9, 7], batch_size=1, context_length=3)))
    (tensor([[12,  5,  9]]), tensor([[5, 9, 7]]))

    Args:
        store: A TokenStore or its path, a Mixture, or an array of ids.
        batch_size: B, for one rank.
        context_length: T.
        order: "random" draws any start, for ever. "shuffled" gives each window once an epoch,
            epoch after epoch. "sequential" goes through the windows once, and has a `len()`.
        stride: The distance between windows: by default T, but 1 in random order.
        seed: Decides the order. Every rank must give the same.
        drop_last: In sequential order, whether to leave out a last, smaller batch.
        extras: Any of "position_ids", "document_ids" and "cu_seqlens", as a dict after y.
        rank: This process's number; by default from torch.distributed, or else 0.
        world_size: The number of processes, likewise.
        device: Where to put the tensors.
    """

    def __init__(
        self,
        store: Tokens | Mixture,
        batch_size: int,
        context_length: int,
        *,
        order: Literal["random", "shuffled", "sequential"] = "random",
        stride: int | None = None,
        seed: int = 0,
        drop_last: bool = True,
        extras: Sequence[str] = (),
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        one_of(tuple(ORDERS), "order", order)
        self._order, self._drop_last, self._device = order, bool(drop_last), device
        self._batch_size = at_least(1, "batch_size", batch_size)
        self._length = at_least(1, "context_length", context_length)
        self._seed = operator.index(seed) % 2**64
        usual_stride = 1 if order == "random" else self._length
        self._stride = usual_stride if stride is None else at_least(1, "stride", stride)
        self._rank, self._world_size = _place_in_world(rank, world_size)
        self._global_batch = self._batch_size * self._world_size

        mixture = store if isinstance(store, Mixture) else Mixture([store], [1.0])
        mixed = zip(mixture.stores, mixture.weights, strict=True)
        used = {Windows(tokens, self._length, self._stride): w for tokens, w in mixed if w > 0}
        self._windows, self._weights = list(used), list(used.values())
        self._extras = [extras] if isinstance(extras, str) else list(extras)
        for name in self._extras:
            one_of(EXTRAS, "extras", name)
            for windows in self._windows:
                _documents_of(windows)
        self._sampler = _native.Sampler(
            sets=[windows.native() for windows in self._windows],
            shares=shares_of(self._weights),
            order=ORDERS[order],
            seed=self._seed,
            length=self._length,
        )
        self._step = 0  # global batches so far
        if order == "sequential" and self._steps_per_pass == 0:
            raise ValueError(
                f"there are only {self.num_windows} windows, too few for one batch of "
                f"{self._global_batch}; use a smaller batch or `drop_last=False`"
            )

    @property
    def num_windows(self) -> int:
        """How many windows there are, and so how many samples make an epoch.

        >>> tokmill.WindowLoader(range(101), 2, 10, order="shuffled").num_windows
        10
        """
        return sum(windows.count for windows in self._windows)

    @property
    def _steps_per_pass(self) -> int:
        whole, rest = divmod(self.num_windows, self._global_batch)
        return whole + 1 if rest > 0 and not self._drop_last else whole

    def __len__(self) -> int:
        """The number of batches that this rank gets in one sequential pass."""
        if self._order != "sequential":
            raise TypeError(f"a loader in {self._order} order is endless, so it has no len()")
        _, last_rows = self._samples_of(self._steps_per_pass - 1)
        return self._steps_per_pass if last_rows > 0 else self._steps_per_pass - 1

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        torch = import_extra("torch", "torch", "WindowLoader")
        worker = torch.utils.data.get_worker_info()
        # DataLoader takes a batch from each worker in turn, so each takes every n-th.
        skip, workers = (0, 1) if worker is None else (worker.id, worker.num_workers)
        convert = _converter(torch, self._device)
        for x, y, extras in self._arrays(skip, workers):
            if self._extras:
                yield convert(x), convert(y), {name: convert(a) for name, a in extras.items()}
            else:
                yield convert(x), convert(y)

    def _samples_of(self, step: int) -> tuple[int, int]:
        """Returns the first sample of this rank's part of a global batch, and how many it has."""
        is_finite = self._order == "sequential"
        step = step % self._steps_per_pass if is_finite else step
        first = step * self._global_batch + self._rank * self._batch_size
        left = max(self.num_windows - first, 0) if is_finite else self._batch_size
        return first, min(left, self._batch_size)

    def _arrays(
        self, skip: int = 0, workers: int = 1
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any], dict[str, NDArray[Any]]]]:
        per_pass = self._steps_per_pass if self._order == "sequential" else 2**62
        end = (self._step // per_pass + 1) * per_pass
        while (step := self._step + skip) < end:
            self._step = min(self._step + workers, end)
            first, rows = self._samples_of(step)
            if rows > 0:
                x, y = self._sampler.batch(first, rows, first + workers * self._global_batch)
                yield x, y, self._make_extras(first, rows) if self._extras else {}
        self._step = end

    def _make_extras(self, first: int, rows: int) -> dict[str, NDArray[Any]]:
        places = map(self._sampler.locate, range(first, first + rows))
        starts = [(_documents_of(self._windows[index]), start) for index, start in places]
        return make_extras(self._extras, starts, self._length)

    def _settings(self) -> dict[str, Any]:
        """Returns all that decides which windows make each global batch."""
        return {
            "store": [windows.fingerprint() for windows in self._windows],
            "weights": list(self._weights),
            "order": self._order,
            "context_length": self._length,
            "stride": self._stride,
            "seed": self._seed,
            "global batch size": self._global_batch,
            "drop_last": self._drop_last or self._order != "sequential",
        }

    def state_dict(self, batches_consumed: int = 0) -> dict[str, Any]:
        """Returns the loader's place, as plain JSON values. It is the same on every rank.

        DataLoader's workers advance copies of the loader, not the loader itself. Under them, pass
        the number of batches that the training loop has taken.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> x, y = next(iter(loader))
        >>> loader.state_dict()["step"]
        1
        """
        step = self._step + at_least(0, "batches_consumed", batches_consumed)
        return {"version": _STATE_VERSION, "step": step, "settings": self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes to a saved place. The world size may differ if the global batch size does not.

        >>> loader = tokmill.WindowLoader(range(100), 2, 10)
        >>> state, (x, y) = loader.state_dict(), next(iter(loader))
        >>> loader.load_state_dict(state)
        >>> next(iter(loader))[0].equal(x)
        True
        """
        check_version(state.get("version"), _STATE_VERSION, "the loader state")
        saved, step = state.get("settings"), state.get("step")
        has_step = type(step) is int and 0 <= step * self._global_batch < 2**62
        if not has_step or not isinstance(saved, Mapping):
            raise ValueError("the loader state is damaged: it needs its settings and a step")
        differences = [
            f"{name} was {saved.get(name)!r} and is now {value!r}"
            for name, value in self._settings().items()
            if saved.get(name) != value
        ]
        if differences:
            raise ValueError(f"this state is from another loader: {'; '.join(differences)}")
        self._step = state["step"]

    def _arguments(self) -> dict[str, Any]:
        return {
            "store": Mixture([windows.data for windows in self._windows], self._weights),
            "batch_size": self._batch_size,
            "context_length": self._length,
            "order": self._order,
            "stride": self._stride,
            "seed": self._seed,
            "drop_last": self._drop_last,
            "extras": self._extras,
            "rank": self._rank,
            "world_size": self._world_size,
            "device": self._device,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "step": self._step}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._step = state["step"]

    @property  # type: ignore[misc]
    def __class__(self) -> type[WindowLoader]:
        # DataLoader asks isinstance(loader, IterableDataset), which comes here. Inheriting from
        # that class would mean importing torch up front.
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(WindowLoader)
        return type(self)


def _documents_of(windows: Windows) -> DocumentIndex:
    if not isinstance(windows.data, TokenStore):
        raise ValueError("extras need a TokenStore, since an array does not record its documents")
    return windows.data._documents


def _place_in_world(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        world_size = distributed.get_world_size() if world_size is None else world_size
        rank = distributed.get_rank() if rank is None and world_size > 1 else rank
    world_size = 1 if world_size is None else at_least(1, "world_size", world_size)
    if rank is None and world_size > 1:
        raise ValueError("with a world_size, give this process's rank too")
    rank = 0 if rank is None else at_least(0, "rank", rank)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
    return rank, world_size


def _converter(torch: Any, device: object) -> Callable[[NDArray[Any]], Any]:
    if device is None or (target := torch.device(device)).type == "cpu":
        return torch.from_numpy  # type: ignore[no-any-return]
    if target.type == "cuda":
        # torch keeps a pinned block from being reused until its copy is done.
        return lambda array: torch.from_numpy(array).pin_memory().to(target, non_blocking=True)
    return lambda array: torch.from_numpy(array).to(target)
