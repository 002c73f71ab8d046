"""Lock files. One stays where it is after a hold, and the holder's death ends a hold too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

# With no timeout, filelock 4.1 sees a deadlock if the last hold was ended by another thread.
_FOR_EVER = 1e9


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for the sole hold on a lock file."""
    with FileLock(path, _FOR_EVER, thread_local=False):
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
