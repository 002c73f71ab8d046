"""Which rank this process is, and which device its batches go to."""

from __future__ import annotations

import multiprocessing
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tokmill._base.arguments import checked_int

Convert = Callable[[NDArray[Any]], Any]  # from an array to a tensor on the loader's device


class World(NamedTuple):
    """This process's rank, and the number of processes that train."""

    rank: int = 0
    size: int = 1


def find_world(rank: int | None, world_size: int | None, last_known: World) -> World:
    """Returns the rank and world size. torch.distributed, while it is up, fills in any None."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        world_size = distributed.get_world_size() if world_size is None else world_size
        rank = distributed.get_rank() if rank is None and world_size > 1 else rank
    elif last_known.size > 1:
        return last_known
    world_size = 1 if world_size is None else checked_int(1, "world_size", world_size)
    if rank is None and world_size > 1:
        raise ValueError("with a world_size, give this process's rank too")
    rank = 0 if rank is None else checked_int(0, "rank", rank)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
    return World(rank, world_size)


def converter(torch: Any, device: object, is_in_worker: bool) -> Convert:
    target = None if device is None else torch.device(device)
    if target is None or target.type == "cpu":
        return torch.from_numpy  # type: ignore[no-any-return]
    if target.type != "cuda":
        return lambda array: torch.from_numpy(array).to(target)
    if is_in_worker and multiprocessing.get_start_method() == "fork":
        raise ValueError(
            "a forked DataLoader worker cannot use CUDA; leave out `device=`, give the DataLoader "
            "pin_memory=True, and move each batch in the training loop"
        )
    # torch keeps a pinned block from being reused until its copy is done.
    return lambda array: torch.from_numpy(array).pin_memory().to(target, non_blocking=True)
