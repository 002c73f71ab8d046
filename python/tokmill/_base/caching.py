"""functools' cached_property, without the lock that it has before Python 3.12.

A child that is forked while another thread holds that lock would wait for it for ever.
"""

import sys

__all__ = ["cached_property"]

TYPE_CHECKING = False
if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property:
        """A property that is computed once, and then stored on the instance."""

        def __init__(self, compute):
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = vars(instance)[self._compute.__name__] = self._compute(instance)
            return value
