"""This process's place among those that train."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from tokmill._base.arguments import at_least

_ACCELERATE = "accelerate.data_loader"


def place_in_world(rank: int | None, world_size: int | None) -> tuple[int, int]:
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


def is_read_by_accelerate() -> bool:
    """accelerate, and so Trainer, deals an iterable's batches to ranks, and never tells it."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") != _ACCELERATE:
        frame = frame.f_back
    return frame is not None


def is_dealt_within(worker: Any) -> bool:
    """Without `dispatch_batches`, accelerate wraps the dataset, and deals inside each worker."""
    return type(worker.dataset).__module__ == _ACCELERATE
