"""What `prepare` does to a record before it is encoded: filter it, keep fields, transform it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tokmill._base.caching import cached_property
from tokmill._corpus.filters import Filter

Transform = Callable[[Any], Any]


class TransformError(RuntimeError):
    """The user's function failed. It is no ValueError, so `skip_bad` does not hide it."""


@dataclass(frozen=True)
class RecordSteps:
    """The arguments `filters`, `keep` and `transform`."""

    filter: Filter = field(default_factory=Filter)
    keep: tuple[str, ...] = ()
    transform: Transform | None = None

    @cached_property
    def fields(self) -> list[str]:
        """Those that are read besides the text: first the kept ones."""
        return list(dict.fromkeys([*self.keep, *self.filter.fields]))

    @property
    def need_records(self) -> bool:
        return bool(self.fields) or self.transform is not None
