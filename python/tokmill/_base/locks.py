"""Lock files that leave nothing behind."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

_LOCK_ATTEMPTS = 100
# With no timeout, filelock 4.1 sees a deadlock if the last hold was ended by another thread.
_FOR_EVER = 1e9


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for the sole hold on a lock file, and removes it afterwards. Death ends a hold too."""
    lock = _acquired(path, timeout=_FOR_EVER)
    try:
        yield
    finally:
        # Only its holder may remove it. filelock does so on Windows, and without flock.
        with suppress(OSError):
            if sys.platform != "win32" and path.stat().st_size == 0:
                path.unlink()
        lock.release()


def is_locked(path: Path) -> bool:
    try:
        _acquired(path, timeout=0).release()
    except TimeoutError:
        return True
    return False


def _acquired(path: Path, timeout: float) -> BaseFileLock:
    lock = FileLock(path, timeout, thread_local=False)
    for _ in range(_LOCK_ATTEMPTS):
        # The last holder may have removed the folder too, and the next attempt makes it again.
        with suppress(FileNotFoundError, FileExistsError):
            lock.acquire()
            return lock
    lock.acquire()
    return lock
