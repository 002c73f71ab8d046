"""This process's place among those that train."""

from __future__ import annotations

import sys
from typing import NamedTuple

from tokmill._base.arguments import at_least


class World(NamedTuple):
    rank: int = 0
    size: int = 1


def find_world(rank: int | None, world_size: int | None, last_known: World) -> World:
    """What is not given comes from torch.distributed while that is up."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        world_size = distributed.get_world_size() if world_size is None else world_size
        rank = distributed.get_rank() if rank is None and world_size > 1 else rank
    elif last_known.size > 1:
        return last_known
    world_size = 1 if world_size is None else at_least(1, "world_size", world_size)
    if rank is None and world_size > 1:
        raise ValueError("with a world_size, give this process's rank too")
    rank = 0 if rank is None else at_least(0, "rank", rank)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
    return World(rank, world_size)
