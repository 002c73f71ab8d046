"""The limit on threads, for the whole process."""

import os

from tokmill import _native
from tokmill._base.arguments import native_threads


def set_num_threads(num_threads: int | None) -> None:
    """Limits the cores that any one call uses, whatever `num_threads` that call is given.

    None goes back to TOKMILL_NUM_THREADS or, without that, to a container's CPU quota.

    >>> tokmill.set_num_threads(1)
    >>> tokmill.get_num_threads()
    1
    >>> tokmill.set_num_threads(None)
    """
    _native.set_thread_limit(native_threads(num_threads) or _limit_of_environment())


def get_num_threads() -> int:
    """Returns how many cores a call may use. It is at most those that the process may run on.

    >>> tokmill.get_num_threads() >= 1
    True
    """
    return _native.thread_count(0)


def _limit_of_environment() -> int:
    given = os.environ.get("TOKMILL_NUM_THREADS", "").strip()
    if not given:
        return 0
    if not given.isdecimal() or int(given) == 0:
        raise ValueError(f"TOKMILL_NUM_THREADS is {given!r}; set it to 1 or more, or unset it")
    return native_threads(int(given))


set_num_threads(None)
