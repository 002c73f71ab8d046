"""Detects how accelerate and Lightning are reading a loader, since neither tells the loader.

accelerate, and so Trainer, takes the batches of all ranks from one dataset and distributes them. By
default it *dispatches*: rank 0 reads them all, joins each step's, and sends every rank its rows.
Both frameworks read a batch ahead. To find out, a loader looks for their object that holds it.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tokmill._batches.cursor import Cursor

_LIGHTNING = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
_MAX_DEPTH = 6  # how deep to search datasets within datasets
_MAX_WIDTH = 256  # how far to search a list of datasets


class ReadMode(NamedTuple):
    """How a loader is being read. The default is by a plain loop or DataLoader."""

    is_accelerate: bool = False
    dispatches: bool = False
    is_stateful: bool = False  # accelerate saves torchdata's state, from before it reads ahead
    is_wrapped: bool = False  # in a dataset of the user's, so accelerate never calls `set_epoch`


PLAIN_MODE = ReadMode()


def _holds(holder: object, loader: object, depth: int = _MAX_DEPTH) -> bool:
    """Returns whether `holder` is the loader, or a DataLoader, dataset or list that contains it."""
    data = sys.modules["torch.utils.data"]
    if holder is loader or depth == 0:
        return holder is loader
    if isinstance(holder, (data.DataLoader, data.IterableDataset)):
        holder = list(vars(holder).values())
    parts = holder[:_MAX_WIDTH] if isinstance(holder, (list, tuple)) else ()
    return any(_holds(part, loader, depth - 1) for part in parts)


def _instances_of(*kinds: type) -> Iterator[Any]:
    """Finds these classes' instances. It takes tens of milliseconds, too long for each batch."""
    return (each for each in gc.get_referrers(*kinds) if type(each) in kinds)


def _running_accelerate() -> Any:
    module = sys.modules.get("accelerate.data_loader")
    return module if module and module.PartialState._shared_state else None


def accelerate_iterating(loader: object) -> Any:
    """Returns the prepared DataLoader that accelerate is iterating, if it holds the loader."""
    accelerate = _running_accelerate()
    prepared = accelerate and accelerate.GradientState().active_dataloader
    return prepared if prepared is not None and _holds(prepared, loader) else None


def accelerate_holding(loader: object) -> Any:
    """Returns a prepared DataLoader that holds the loader, whether or not it is being iterated."""
    accelerate = _running_accelerate()
    iterating = accelerate_iterating(loader)
    if accelerate is None or iterating is not None:
        return iterating
    prepared = _instances_of(accelerate.DataLoaderDispatcher, accelerate.DataLoaderShard)
    return next((each for each in prepared if _holds(each, loader)), None)


def read_mode_of(prepared: Any, loader: object) -> ReadMode:
    """Returns how `prepared`, accelerate's DataLoader or None, reads the loader.

    Raises ValueError for a way of reading that would lose batches or the position.
    """
    if prepared is None:
        return PLAIN_MODE
    accelerate = _running_accelerate()
    dataset = prepared.dataset
    is_shard = isinstance(dataset, accelerate.IterableDatasetShard)
    mode = ReadMode(
        is_accelerate=True,
        dispatches=type(prepared) is accelerate.DataLoaderDispatcher,
        is_stateful=prepared.use_stateful_dataloader,
        is_wrapped=(dataset.dataset if is_shard else dataset) is not loader,
    )
    has_ranks = accelerate.PartialState().num_processes > 1
    if not mode.is_wrapped and prepared.batch_size not in (None, 1):
        raise ValueError(
            f"a loader makes whole batches, and accelerate takes {prepared.batch_size} at a time; "
            "give DataLoader `batch_size=None`, or Trainer `per_device_train_batch_size=1`"
        )
    if has_ranks and vars(prepared).get("split_batches"):
        raise ValueError("a loader's batch is one rank's already; turn `split_batches` off")
    if vars(prepared).get("submesh_tp"):
        raise ValueError(
            "under tensor parallelism, do not have accelerate prepare a loader; "
            "give it the `rank` and `world_size` of the data-parallel group"
        )
    if has_ranks and mode.is_stateful:
        raise ValueError(
            "among several ranks, accelerate's stateful DataLoader does not save the loop's place; "
            "turn `use_stateful_dataloader` off, and call "
            "accelerator.register_for_checkpointing(loader)"
        )
    return mode


class DispatchHook:
    """Wraps a dispatcher's `slice_fn`, which is the last to see each batch on every rank."""

    def __init__(
        self,
        slice_rows: Callable[..., Any],
        count_batch: Callable[[], None],
        complete: Callable[[Any], Any],
    ) -> None:
        self._slice_rows = slice_rows
        self._count_batch = count_batch
        self._complete = complete
        self._latest: object = None

    @classmethod
    def install(
        cls, prepared: Any, count_batch: Callable[[], None], complete: Callable[[Any], Any]
    ) -> None:
        given = prepared.slice_fn
        slice_rows = given._slice_rows if isinstance(given, cls) else given
        prepared.slice_fn = cls(slice_rows, count_batch, complete)

    def __call__(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        if batch is not self._latest:  # the first is sliced twice
            self._latest = batch
            self._count_batch()
        return self._complete(self._slice_rows(batch, *args, **kwargs))


class LightningState(NamedTuple):
    """A snapshot of Lightning's training loop. The defaults mean that there is none."""

    batches_ahead: int = 0  # prefetched now. Lightning prefetches only if the loader has no length
    prefetch: int = 0  # the most batches that it prefetches
    epoch: int = 0
    is_after_last_batch: bool = False
    # Lightning leaves a loader's state unloaded if the checkpoint is from the end of an epoch.
    unloaded_state: Any = None

    def move_fresh_worker(self, cursor: Cursor) -> None:
        """Moves a worker that got no state to the epoch at which Lightning resumed."""
        order = cursor.order
        if order.is_finite and self.epoch > order.pass_at(cursor.step).number:
            cursor.step = order.later_pass(self.epoch).steps.start
        elif not order.is_finite and self.unloaded_state is not None:
            raise RuntimeError(
                "Lightning has not loaded the workers' state, since the checkpoint is from the "
                "end of an epoch; give its Trainer `max_steps`, and it will"
            )

    def check_resumed_worker(self, cursor: Cursor) -> None:
        if self.is_after_last_batch and cursor.order.is_finite:
            raise RuntimeError(
                "this checkpoint is from an epoch's last batch, so workers would resume with an "
                "empty epoch, which Lightning counts; resume from another, or give Lightning the "
                "loader with no DataLoader"
            )


def lightning_state_of(loader: object) -> LightningState:
    kinds = [sys.modules[name]._FitLoop for name in _LIGHTNING if name in sys.modules]
    if not kinds:
        return LightningState()
    for loop in _instances_of(*kinds):
        fetcher, combined = loop._data_fetcher, loop._combined_loader
        if fetcher is None or combined is None or not _holds(combined.flattened, loader):
            continue
        stateful = [each for each in combined.flattened if hasattr(each, "load_state_dict")]
        states = zip(stateful, loop._combined_loader_states_to_load, strict=False)
        return LightningState(
            batches_ahead=len(getattr(fetcher, "batches", ())),
            prefetch=getattr(fetcher, "prefetch_batches", 0),
            epoch=loop.epoch_progress.current.processed,
            is_after_last_batch=loop.epoch_loop.batch_progress.is_last_batch,
            unloaded_state=next((state for each, state in states if _holds(each, loader)), None),
        )
    return LightningState()
