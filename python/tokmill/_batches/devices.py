"""From a filled array to a tensor on the loader's device."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Convert = Callable[[NDArray[Any]], Any]


def converter(torch: Any, device: object, is_in_worker: bool) -> Convert:
    if device is None or (target := torch.device(device)).type == "cpu":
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
