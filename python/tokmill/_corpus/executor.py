"""Runs calls on an executor, and waits for all that were submitted before it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

_UNKNOWN_WORKERS = 512


def _workers_of(executor: Any) -> int:
    """Returns an executor's number of workers, for which there is no public API."""
    if hasattr(executor, "_client"):  # Dask's
        return sum(executor._client.nthreads().values())
    return getattr(executor, "_max_workers", _UNKNOWN_WORKERS)


@contextmanager
def results_from(
    executor: Executor, calls: Iterable[Callable[[], Any]]
) -> Iterator[Iterator[tuple[int, Future[Any]]]]:
    """Yields each call's number and its future, as they finish.

    Dask's `cancel()` succeeds on a task that then runs on. So none is cancelled: only enough are
    submitted to keep the workers busy, and those are waited for.
    """
    if hasattr(executor, "get_executor"):  # a Dask client, whose own futures cannot be waited for
        executor = executor.get_executor(pure=False)
    unsent = enumerate(calls)
    running: dict[Future[Any], int] = {}

    def finished() -> Iterator[tuple[int, Future[Any]]]:
        while True:
            wanted = 2 * _workers_of(executor) + 2 - len(running)
            for number, call in islice(unsent, max(wanted, 0)):
                running[executor.submit(call)] = number
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future

    try:
        yield finished()
    finally:
        wait(running)
