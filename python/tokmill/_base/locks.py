"""Lock files. A file stays on disk after release, and a process that dies releases its lock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

# With no timeout, filelock 4.1 sees a deadlock if another thread last released the lock.
_WAIT_SECONDS = 1e9


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for an exclusive lock on a file, and holds it for the block."""
    with FileLock(path, _WAIT_SECONDS, thread_local=False):
        yield


def is_locked(path: Path) -> bool:
    """Returns whether anyone holds a lock file. A missing one is not created."""
    if not path.exists():
        return False
    try:
        with FileLock(path, 0, thread_local=False):
            return False
    except TimeoutError:
        return True
